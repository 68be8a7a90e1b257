"""Makes series present when a scrape needs them."""

from collections.abc import Iterable, Mapping
from itertools import product

from prometheus_client import Counter, Gauge, Histogram


def start_at_zero(metric: Counter | Histogram, *values: Iterable[str]) -> None:
    """Give the values of each label. `rate` and `increase` miss the event with which a series first appears."""
    for labels in product(*values):
        metric.labels(*labels)


def set_only(gauge: Gauge, values: Mapping[tuple[str, ...], float]) -> None:
    """Set these series and drop the others. After `clear`, a scrape could find a gap and reset an alert's hold."""
    for labels, value in values.items():
        gauge.labels(*labels).set(value)
    present = {tuple(sample.labels.values()) for family in gauge.collect() for sample in family.samples}
    for labels in present - values.keys():
        gauge.remove(*labels)
