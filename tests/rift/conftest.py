from contextlib import closing

import pytest

from rubricstream.llm import Gateway
from rubricstream.store import Store


@pytest.fixture
def gateway_with(provider):
    with closing(Store("sqlite:///store.sqlite")) as store:
        yield lambda **changes: Gateway(provider.settings(retries=0, concurrency=1, **changes), store, per="run")


@pytest.fixture
def gateway(gateway_with):
    return gateway_with()
