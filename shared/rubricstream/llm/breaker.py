"""Keeps calls away from a model that is down, so that each does not have to find out for itself."""

from collections.abc import Callable

from rubricstream.errors import SetupError
from rubricstream.llm.calls import ProviderDown

_FIRST_PAUSE = 30.0
_LONGEST_PAUSE = 600.0
_LONGEST_RETRY_AFTER = 3600.0


class Breaker:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._was_well = False
        self._pause = _FIRST_PAUSE
        self._until = float("-inf")
        self._cause: ProviderDown | SetupError | None = None

    def refusal(self) -> ProviderDown | SetupError | None:
        """While calls are paused, an error like the one that caused it."""
        return type(self._cause)(str(self._cause)) if self._cause and self._clock() < self._until else None

    def answered(self) -> None:
        self._was_well = True
        self._pause = _FIRST_PAUSE

    def failed(self, cause: ProviderDown | SetupError, retry_after: float | None = None) -> None:
        """Each pause is twice the last. Calls that fail together count once."""
        was_well, self._was_well = self._was_well, False
        # One failure of a model that just answered may be that request's own, and must not cost the others their turn.
        if was_well and not retry_after:
            return
        now = self._clock()
        if now >= self._until:
            self._until = now + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        self._until = max(self._until, now + min(retry_after or 0, _LONGEST_RETRY_AFTER))
        self._cause = cause
