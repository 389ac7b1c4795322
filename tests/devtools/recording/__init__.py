"""Records what Flux's real controllers leave in a cluster, for the tests that run without them."""
