"""What reading needs of a server."""

from collections.abc import Iterator
from typing import Any, Protocol

Bound = str | int
"""A time, as the table's time column has it."""


class Client(Protocol):
    """Raises SetupError for what the user must mend, and TryLater while the server is away."""

    def any_record(self) -> dict[str, Any] | None:
        """One record, which shows the table's columns."""

    def newest(self, time: str, until: Bound | None = None) -> Any:
        """The greatest value of the column `time`, of those up to `until`."""

    def records(self, time: str | None, key: str | None, since: Bound | None) -> Iterator[Any]:
        """Every record from `since` on, in the order of the columns `time` and `key`."""

    def close(self) -> None: ...
