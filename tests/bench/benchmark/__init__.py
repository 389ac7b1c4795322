"""The benchmark behind tests/bench/run."""
