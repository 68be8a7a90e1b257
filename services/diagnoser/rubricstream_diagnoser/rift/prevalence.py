"""How often each mode occurs."""

from collections import Counter
from typing import NamedTuple

from rubricstream.intervals import wilson
from rubricstream.rubrics.diagnosis import MODES, Mode
from rubricstream_diagnoser.rift.records import Record


class Share(NamedTuple):
    hits: int
    total: int
    """Records in which the mode was decided. A failed vote is in neither count."""

    @property
    def rate(self) -> float:
        return self.hits / self.total

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.hits, self.total)


class Prevalence:
    """The shares of one judge, by group. Groups stand in the order in which they came."""

    def __init__(self) -> None:
        self.groups: dict[str, None] = {}
        self._hits: Counter[tuple[str, Mode]] = Counter()
        self._totals: Counter[tuple[str, Mode]] = Counter()
        self._asked: set[Mode] = set()

    def add(self, group: str, record: Record) -> None:
        self.groups[group] = None
        self._asked.update(record.measured, record.unmeasured)
        self._hits.update((group, mode) for mode in record.labels or ())
        self._totals.update((group, mode) for mode in record.measured)

    @property
    def has_decided(self) -> bool:
        return bool(self._totals)

    @property
    def modes(self) -> list[Mode]:
        return [mode for mode in MODES if mode in self._asked]

    def share(self, group: str, mode: Mode) -> Share | None:
        return Share(self._hits[group, mode], total) if (total := self._totals[group, mode]) else None
