"""Stages Helm releases and Flux objects on a scratch control plane, for the demo and the benchmark."""
