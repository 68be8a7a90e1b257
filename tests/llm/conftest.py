import os

import pytest

from rubricstream.store import Store


@pytest.fixture
def sqlite():
    """For behaviour that no database changes."""
    opened = Store("sqlite:///store.sqlite")
    yield opened
    opened.close()


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    """Also takes back what a test's `.env` adds."""
    before = dict(os.environ)
    for name in before:
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")):
            monkeypatch.delenv(name)
    yield
    for name in os.environ.keys() - before.keys():
        if name.endswith("_API_KEY"):
            del os.environ[name]
