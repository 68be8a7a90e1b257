"""A real Kafka broker and a real PostgreSQL server on loopback, for tests and benchmarks."""

from tests.support.components.kafka import Broker, Topics
from tests.support.components.postgres import Postgres, fresh_database
from tests.support.components.server import Unavailable, free_port

KAFKA_VARIABLE = "TEST_KAFKA"
POSTGRES_VARIABLE = "TEST_POSTGRES"

__all__ = [
    "KAFKA_VARIABLE",
    "POSTGRES_VARIABLE",
    "Broker",
    "Postgres",
    "Topics",
    "Unavailable",
    "free_port",
    "fresh_database",
]
