"""Metrics of the runtimes. `topic` is a name without the prefix."""

from collections.abc import Iterable

from prometheus_client import Counter, Gauge, Histogram

from rubricstream.metrics.series import start_at_zero

MESSAGES = Counter("rubricstream_messages_total", "Messages read and committed.", ["service", "topic"])
SENT = Counter("rubricstream_messages_sent_total", "Messages that the broker acknowledged.", ["topic"])
POISON = Counter("rubricstream_poison_total", "Messages, or parts of one, set aside after an error.", ["service"])
EXPIRED = Counter(
    "rubricstream_messages_expired_total", "Messages that the broker deleted before they were read.", ["service"]
)
RECONNECTS = Counter("rubricstream_reconnects_total", "Times that the worker left its groups and joined again.")
LAG = Gauge(
    "rubricstream_consumer_lag_messages",
    "Messages that wait in a partition of this replica.",
    ["service", "topic", "partition"],
)
BATCH_SECONDS = Histogram(
    "rubricstream_batch_seconds",
    "Time to handle and commit a batch.",
    ["service"],
    buckets=(0.01, 0.05, 0.25, 1, 5, 30, 120, 600),
)
READY = Gauge("rubricstream_worker_ready", "1 if the worker is in its groups and reaches the broker and the store.")
ALIVE = Gauge("rubricstream_worker_alive", "0 if the worker is stuck.")


def start_series(service: str, topics: Iterable[str]) -> None:
    start_at_zero(MESSAGES, [service], topics)
    for metric in (POISON, EXPIRED, BATCH_SECONDS):
        start_at_zero(metric, [service])
