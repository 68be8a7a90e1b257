"""Candidates with their limits set, and how many times each weighs in each session."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rubricstream.checks.count import Count
from rubricstream_optimizer.learning.candidates import Family, Kind
from rubricstream_optimizer.learning.table import Numbers

_STEPS = 3
_FEWEST_SESSIONS = 4
_RAREST = 0.01


class Column(NamedTuple):
    check: Count
    kind: Kind
    family: Family | None
    """None for phrases that were found in the log."""
    times: Numbers


def limited(check: Count, amounts: NDArray[np.integer[Any]], *, upper: bool) -> tuple[Count, Numbers] | None:
    """The check with limits at the quartiles of what it counts. None if it tells almost no sessions apart."""
    fewest = max(_FEWEST_SESSIONS, _RAREST * len(amounts))
    limits: dict[int, int] = {}
    # "At least three calls of this" or "says it at least twice" is no rule that anyone would write.
    for step in _steps(amounts) if upper or not (check.actions or check.phrases) else [0]:
        limit = _rounded(step if upper else step + 1)
        passing = int(np.sum(amounts > limit if upper else amounts < limit))
        if fewest <= passing <= len(amounts) - fewest:
            limits.setdefault(passing, limit)
    if not limits:
        return None
    chosen = tuple(limits.values())
    times = np.array([amounts > limit if upper else amounts < limit for limit in chosen], np.float32).sum(axis=0)
    return check.model_copy(update={"max": chosen * upper, "min": chosen * (not upper)}), times


def _steps(amounts: NDArray[np.integer[Any]]) -> list[int]:
    ordered = np.sort(amounts)
    if ordered[len(ordered) // (_STEPS + 1)] or not ordered[-1]:
        return [int(ordered[len(ordered) * step // (_STEPS + 1)]) for step in range(1, _STEPS + 1)]
    some = ordered[ordered > 0]
    return [0, *(int(some[len(some) * step // _STEPS]) for step in range(1, _STEPS))]


def _rounded(amount: int) -> int:
    return int(float(f"{amount:.2g}"))
