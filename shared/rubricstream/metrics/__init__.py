"""Prometheus metrics, a module per area."""

from prometheus_client import disable_created_metrics

# Prometheus would store a `_created` series beside every counter.
disable_created_metrics()  # type: ignore[no-untyped-call]
