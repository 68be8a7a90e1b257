"""Slices of a cluster's traffic. They merge in any order to the same result."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

HOUR = 3600


class SliceKey(NamedTuple):
    agent: str
    action: str
    hour: int


@dataclass(slots=True)
class Slice:
    profile: Counter[int] = field(default_factory=Counter)
    """Rows by shape."""
    sample: set[int] = field(default_factory=set)
    """Session keys. They are hashes, so the lowest are an even sample of the whole."""

    @property
    def rows(self) -> int:
        return self.profile.total()

    def absorb(self, other: "Slice", sample_size: int) -> None:
        self.profile.update(other.profile)
        self.sample |= other.sample
        if len(self.sample) > sample_size:
            self.sample = set(sorted(self.sample)[:sample_size])


def distance(one: dict[int, int], other: dict[int, int]) -> float:
    """The share of rows that would have to change shape to make two profiles alike."""
    total, other_total = sum(one.values()), sum(other.values())
    if not total or not other_total:
        return 0.0
    return sum(abs(one.get(shape, 0) / total - other.get(shape, 0) / other_total) for shape in one | other) / 2
