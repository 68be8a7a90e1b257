from contextlib import ExitStack

import pytest

from tests.support.components.runtimes import OnKafka
from tests.support.components.workers import Fleet


@pytest.fixture
def replica(kafka, postgres_url):
    """Makes workers in this process that share the test's topics and database."""
    with ExitStack() as stack:
        yield lambda reader="stream", **settings: stack.enter_context(OnKafka(kafka, postgres_url, reader, **settings))


@pytest.fixture
def fleet(kafka, postgres_url, tmp_path):
    with Fleet(kafka, postgres_url, tmp_path) as workers:
        yield workers
