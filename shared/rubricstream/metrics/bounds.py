"""Keeps the series that carry users' names few, however many names there are."""

OTHER = "(other)"


class Bounded:
    """The first `limit` label sets pass as they are. Later ones all count under OTHER."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._known: set[tuple[str, ...]] = set()

    def __call__(self, *values: str) -> tuple[str, ...]:
        if len(self._known) < self._limit:
            self._known.add(values)
        return values if values in self._known else (OTHER,) * len(values)
