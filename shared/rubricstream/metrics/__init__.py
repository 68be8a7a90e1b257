"""Prometheus metrics, a module per area."""
