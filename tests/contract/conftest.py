import pytest

from tests.support.components.runtimes import InProcess, OnKafka

ON_KAFKA = [pytest.mark.kafka, pytest.mark.postgres]


@pytest.fixture(params=["embedded", pytest.param("stream", marks=ON_KAFKA), pytest.param("slow", marks=ON_KAFKA)])
def runtime(request, tmp_path):
    """The embedded runtime on SQLite, and the Kafka runtime on PostgreSQL with each of its two readers."""
    if request.param == "embedded":
        chosen = InProcess(f"sqlite:///{tmp_path / 'store.sqlite'}")
    else:
        chosen = OnKafka(request.getfixturevalue("kafka"), request.getfixturevalue("postgres_url"), request.param)
    with chosen:
        yield chosen
