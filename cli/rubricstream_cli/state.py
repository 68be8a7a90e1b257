"""The state folder, in which one process at a time runs services."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from filelock import FileLock, Timeout

from rubricstream.errors import SetupError
from rubricstream.settings import Settings
from rubricstream.store import Store
from rubricstream.store.database import SQLITE_FILE


class InUse(SetupError):
    """Another process runs the services of this store."""


@contextmanager
def owned_store(settings: Settings) -> Iterator[Store]:
    """The state folder's store, for a process that will run services on it."""
    if settings.database:
        raise InUse(
            "This command works on the state folder, not on the workers' database. Unset RUBRICSTREAM_DATABASE."
        )
    with closing(Store.open(settings)) as store:
        lock = FileLock(settings.state_dir / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InUse(
                f"Another rubricstream is running in {settings.state_dir}. Stop it, or give --state-dir."
            ) from None
        try:
            yield store
        finally:
            lock.release()


def existing_store(settings: Settings) -> closing[Store]:
    if not settings.database and not (settings.state_dir / SQLITE_FILE).exists():
        raise SetupError(f"There is no store in {settings.state_dir}. Run `rubricstream run FILE`, or give --database.")
    return closing(Store.open(settings))
