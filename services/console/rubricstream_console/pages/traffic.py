"""Verdicts over time, from the grader's tallies."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import accumulate
from math import ceil
from typing import Literal, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Connection, case, cast, func, select

from rubricstream.rubrics.model import Cluster
from rubricstream.store.sql import in_groups, values_of
from rubricstream.store.tallies import tallies
from rubricstream.windows import HOUR

Period = Literal["6h", "24h", "7d", "all"]

_HOURS = {"6h": 6, "24h": 24, "7d": 168}
_STEPS = (1, 2, 3, 4, 6, 12, 24)
_MOST_BARS = 48
_STRAYS = 0.01

_t = tallies.c
_SUMS = [
    cast(func.sum(case((_t.verdict == outcome, _t["count"]), else_=0)), BigInteger)
    for outcome in ("pass", "fail", "unmeasured")
]
OF_ROWS = _t.action != ""


class Counts(NamedTuple):
    passed: int = 0
    failed: int = 0
    unmeasured: int = 0

    @property
    def measured(self) -> int:
        return self.passed + self.failed

    @property
    def total(self) -> int:
        return self.measured + self.unmeasured

    @property
    def failure_rate(self) -> float | None:
        """Among those that were measured."""
        return self.failed / self.measured if self.measured else None

    @property
    def coverage(self) -> float | None:
        return self.measured / self.total if self.total else None


def added(parts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Series:
    hours: range
    """Its step is the width of a bar."""
    bars: list[Counts]
    left_out: int = 0
    """Verdicts before or after `hours`."""

    @classmethod
    def of(cls, by_hour: Mapping[int, Counts], hours: range) -> "Series":
        parts: dict[int, list[Counts]] = defaultdict(list)
        for hour, counts in by_hour.items():
            parts[(hour - hours.start) // hours.step].append(counts)
        bars = [added(parts.pop(place, [])) for place in range(len(hours))]
        return cls(hours, bars, sum(counts.total for rest in parts.values() for counts in rest))

    @property
    def whole(self) -> Counts:
        return added(self.bars)

    @property
    def times(self) -> list[int]:
        """When each bar begins, and then when the last ends."""
        return [hour * HOUR for hour in (*self.hours, self.hours.stop)]


def of_cluster(cluster: Cluster) -> list[ColumnElement[bool]]:
    return [_t[name] == value for name, value in values_of(cluster).items()]


def of_agents(agents: Iterable[str] | None) -> list[ColumnElement[bool]]:
    return [] if agents is None else [_t.agent.in_(agents)]


def series(db: Connection, where: Iterable[ColumnElement[bool]], period: Period, now: float) -> Series:
    """A period runs back from the log's own end, so that an old file has charts too."""
    query = select(_t.hour, *_SUMS).where(_t.item == "", *where).group_by(_t.hour)
    by_hour = {hour: Counts(*sums) for hour, *sums in db.execute(query) if any(sums)}
    first, last = _extent(by_hour) if by_hour else (int(now // HOUR),) * 2
    length = _HOURS.get(period) or max(last - first + 1, _HOURS["6h"])
    step = next((step for step in _STEPS if length <= step * _MOST_BARS), 24 * ceil(length / 24 / _MOST_BARS))
    return Series.of(by_hour, range(last + 1 - ceil(length / step) * step, last + 1, step))


def _extent(by_hour: Mapping[int, Counts]) -> tuple[int, int]:
    """The first and the last hour, but for a few rows dated far from the rest, which would flatten a chart."""
    hours = sorted(by_hour)
    running = list(accumulate(by_hour[hour].total for hour in hours))
    low, high = (
        next(hour for hour, sofar in zip(hours, running, strict=True) if sofar >= share * running[-1])
        for share in (_STRAYS, 1 - _STRAYS)
    )
    reach = max(high - low, 30 * 24)
    near = [hour for hour in hours if low - reach <= hour <= high + reach]
    return near[0], near[-1]


def totals(db: Connection, where: Iterable[ColumnElement[bool]], hours: range) -> dict[Cluster, Counts]:
    query = select(_t.agent, _t.action, *_SUMS).where(_t.item == "", _within(hours), *where)
    rows = db.execute(query.group_by(_t.agent, _t.action))
    return {Cluster(agent, action or None): Counts(*sums) for agent, action, *sums in rows}


def trends(db: Connection, clusters: Iterable[Cluster], hours: range) -> dict[Cluster, Series]:
    by_hour: dict[Cluster, dict[int, Counts]] = {cluster: {} for cluster in clusters}
    bar = ((_t.hour - hours.start) // hours.step).label("bar")
    query = select(_t.agent, _t.action, bar, *_SUMS).where(_t.item == "", _within(hours))
    for group in in_groups(by_hour, 200):
        # SQLite uses the key for two lists, and not for one list of pairs.
        among = _t.agent.in_({c.agent for c in group}) & _t.action.in_({c.action or "" for c in group})
        for agent, action, place, *sums in db.execute(query.where(among).group_by(_t.agent, _t.action, bar)):
            by_hour.get(Cluster(agent, action or None), {})[hours[place]] = Counts(*sums)
    return {cluster: Series.of(own, hours) for cluster, own in by_hour.items()}


def failing_items(db: Connection, cluster: Cluster, hours: range) -> dict[str, int]:
    query = select(_t.item, func.sum(_t["count"])).where(_t.item != "", _within(hours), *of_cluster(cluster))
    return {item: int(count) for item, count in db.execute(query.group_by(_t.item))}


def _within(hours: range) -> ColumnElement[bool]:
    return _t.hour.between(hours.start, hours.stop - 1)
