"""Metrics of model calls."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from prometheus_client import REGISTRY, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from rubricstream.errors import TryLater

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


class Balance(NamedTuple):
    """The ledger of one period, in dollars, for all processes together."""

    cap: float
    spent_by_role: Mapping[str, float]
    left_by_role: Mapping[str, float]


class _Ledger(Collector):
    """Reads the store once a scrape. A process that has no gateway, or no store, gives no series rather than zeros."""

    read: Callable[[], Balance] | None = None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if self.read is None:
            return
        try:
            cap, spent, left = self.read()
        except TryLater:
            return
        yield GaugeMetricFamily("rubricstream_model_budget_dollars", "The spend cap of one period.", cap)
        yield GaugeMetricFamily(
            "rubricstream_model_budget_left_dollars", "What is left of the cap.", max(0.0, cap - sum(spent.values()))
        )
        yield _by_role("rubricstream_model_role_spent_dollars", "What a role has booked in this period.", spent)
        yield _by_role("rubricstream_model_role_left_dollars", "What is left, less the shares of other roles.", left)


def _by_role(name: str, meaning: str, dollars: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=["role"])
    for role, amount in dollars.items():
        family.add_metric([role], amount)
    return family


LEDGER = _Ledger()
REGISTRY.register(LEDGER)
