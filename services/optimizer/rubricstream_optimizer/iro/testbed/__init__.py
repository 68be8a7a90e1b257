"""Experiments on disk: probes of judges, sweeps of runs, and their normalised scores."""
