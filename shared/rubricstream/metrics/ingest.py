"""Metrics of ingest."""

from prometheus_client import Counter

ROWS = Counter("rubricstream_ingest_rows", "Rows that passed validation.")
REJECTED = Counter("rubricstream_ingest_rejected", "Rows and messages that were rejected.", ["cause"])
