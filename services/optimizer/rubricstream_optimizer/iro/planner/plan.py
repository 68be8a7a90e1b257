"""How a budget is divided before any of it is spent."""

from math import isqrt
from typing import NamedTuple

FEWEST_LABELS = 8


class Plan(NamedTuple):
    opening: int
    """Assignments on which the baseline is scored first."""
    round_labels: int
    """About what one round of guessing and racing may spend."""
    confirming: int
    """Assignments that the search never sees. The winner and the baseline meet on them."""


def plan_for(labels: int, assignments: int) -> Plan:
    """Rounds grow in number and in size with the budget's root: more guesses, and finer tests of each."""
    confirming = min(max(1, labels // 10), assignments // 3)
    opening = min(max(2, labels // 8), 16, assignments - confirming)
    return Plan(opening, max(FEWEST_LABELS, 3 * isqrt(labels) // 2), confirming)
