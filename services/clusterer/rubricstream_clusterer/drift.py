"""Whether recent traffic differs from the sessions that a rubric was proved on."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import TypeVar

from sqlalchemy import Connection

from rubricstream.intervals import wilson
from rubricstream.rubrics.model import Rubric
from rubricstream.store import slices, snapshots, tallies
from rubricstream.windows import distance

K = TypeVar("K")

RECENT_ROWS = 50
"""Recent traffic is the latest hours that hold this many rows between them."""
FAILURE_MARGIN = 0.02
PROFILE_SHIFT = 0.3


def drifts(db: Connection, agent: str, hours: range, rubrics: Iterable[Rubric]) -> dict[str | None, str]:
    """For each drifted action, what changed."""
    shapes = _recent(
        (key.action, key.hour, part.profile) for key, part in slices.between(db, agent, hours, samples=False)
    )
    verdicts = _recent(
        (key.action, key.hour, Counter({key.verdict: count}))
        for key, count in tallies.load(db, hours, agent=agent, item="")
        if key.verdict != "unmeasured"
    )
    found: dict[str | None, str] = {}
    for snapshot_id, group in groupby(sorted(rubrics, key=_reference), _reference):
        reference = snapshots.load(db, snapshot_id)
        for rubric in group:
            action = rubric.action or ""
            usual = reference.profiles.get(action, {}) if reference else {}
            if change := _more_failures(rubric, verdicts[action]) or _new_shapes(usual, shapes[action]):
                found[rubric.action] = change
    return found


def _reference(rubric: Rubric) -> str:
    return rubric.provenance.snapshot


def _recent(latest_first: Iterable[tuple[str, int, Counter[K]]]) -> dict[str, Counter[K]]:
    counts: dict[str, Counter[K]] = defaultdict(Counter)
    reached: dict[str, int] = {}
    for action, hour, more in latest_first:
        if counts[action].total() < RECENT_ROWS or reached[action] == hour:
            counts[action].update(more)
            reached[action] = hour
    return counts


def _more_failures(rubric: Rubric, verdicts: Counter[str]) -> str | None:
    usual, total = rubric.provenance.usual_failure_rate, verdicts.total()
    if usual is None or not total or wilson(verdicts["fail"], total)[0] <= usual + FAILURE_MARGIN:
        return None
    return f"{verdicts['fail'] / total:.0%} of recent verdicts are fail; up to {usual:.0%} was usual"


def _new_shapes(usual: Counter[int] | dict[int, int], recent: Counter[int]) -> str | None:
    if min(sum(usual.values()), recent.total()) < RECENT_ROWS or (shift := distance(usual, recent)) < PROFILE_SHIFT:
        return None
    return f"{shift:.0%} of recent rows differ from the reference in their argument names or outcome"
