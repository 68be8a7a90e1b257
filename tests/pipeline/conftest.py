from contextlib import closing

import pytest

from rubricstream.store import Store
from tests.support.pipeline import Pipeline


@pytest.fixture
def sqlite(tmp_path):
    with closing(Store(f"sqlite:///{tmp_path / 'test.sqlite'}")) as store:
        yield store


@pytest.fixture
async def settled(sqlite):
    """A pipeline whose rubrics are established."""
    pipeline = Pipeline(sqlite)
    await pipeline.play(700)
    return pipeline
