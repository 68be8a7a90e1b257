"""Metrics of model calls."""

from prometheus_client import Counter, Gauge, Histogram

_CALLER = ("role", "model")

SPEND = Counter("rubricstream_model_spend_dollars", "Dollars booked, reservations that were kept included.", _CALLER)
TOKENS = Counter("rubricstream_model_tokens", "Tokens that providers reported.", (*_CALLER, "direction"))
CALLS = Counter("rubricstream_model_calls", "Attempts sent to a provider.", _CALLER)
ERRORS = Counter("rubricstream_model_errors", "Attempts that gave no usable reply.", (*_CALLER, "kind"))
LATENCY = Histogram(
    "rubricstream_model_latency_seconds",
    "How long an attempt took.",
    _CALLER,
    buckets=(0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320),
)
REFUSALS = Counter("rubricstream_model_refusals", "Calls that were not sent.", (*_CALLER, "reason"))
CACHE_HITS = Counter("rubricstream_model_cache_hits", "Calls answered from the reply cache.", _CALLER)
BUDGET = Gauge("rubricstream_model_budget_dollars", "The spend cap of one period.")
BUDGET_LEFT = Gauge("rubricstream_model_budget_left_dollars", "What all processes together may still spend.")
