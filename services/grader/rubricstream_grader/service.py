"""The grader service."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import get_args

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from rubricstream.chunks import Chunk, unpack
from rubricstream.events import Event, Judging, RowBatch, Topic
from rubricstream.grading import RubricSet
from rubricstream.ids import digest
from rubricstream.metrics.bounds import OTHER, Bounded
from rubricstream.metrics.pipeline import ITEM_FAILURES, MOST_AGENTS, MOST_CLUSTERS, MOST_ITEMS, VERDICT_DELAY, VERDICTS
from rubricstream.rows import Row
from rubricstream.runtime.service import Clock, Effects, Every, Origin, Service
from rubricstream.sessions import Session
from rubricstream.settings import Settings
from rubricstream.settings.models import Role
from rubricstream.store import Store, graded, judgings, tallies, versions
from rubricstream.store.graded import Part, Progress, Timed
from rubricstream.store.tallies import TallyKey
from rubricstream.verdicts import Outcome
from rubricstream_grader.counting import tally
from rubricstream_grader.histories import Histories, OpenSession
from rubricstream_grader.referral import overruled, why_judge

_ENDINGS_PER_TICK = 5000
_JUDGED_WITHIN = 86400
_agents, _clusters, _items = Bounded(MOST_AGENTS), Bounded(MOST_CLUSTERS), Bounded(MOST_ITEMS)


class Grader(Service):
    name = "grader"
    topics = (Topic.ROWS,)
    gather_seconds = 0.1

    def __init__(self, settings: Settings, store: Store, clock: Clock = time.time) -> None:
        self._settings, self._store, self._clock = settings, store, clock
        self._histories = Histories(settings, store)
        self._current, self._rubrics, self._stamp = versions.Current(), RubricSet([]), 0
        self._pruning = Every(600)

    async def handle(self, events: Sequence[Event], origin: Origin) -> Effects:
        batches = [event for event in events if isinstance(event, RowBatch)]
        by_session: dict[int, list[Chunk]] = defaultdict(list)
        for batch in batches:
            for chunk in batch.chunks:
                by_session[chunk.key].append(chunk)
        rubrics, now = self._current_rubrics(), self._clock()
        known = self._histories.take(by_session, rubrics)
        parts: list[Part] = []
        touched, ending = [], []
        for key, chunks in by_session.items():
            first = chunks[0]
            if key not in known:
                begun = Progress(key, first.agent, first.session_id, origin.partition, time=first.header.times[0])
                known[key] = self._histories.begin(begun)
            session = known[key]
            rows, times, ends = _fresh_rows(session, chunks)
            if not rows:
                continue
            start = session.progress.rows
            results = ((times[row.id], session.grader.add(row, rubrics)) for row in Session.of(rows).rows)
            parts.append(Part(key, start, list(times), [(at, verdict) for at, verdict in results if verdict]))
            actions = graded.with_actions(session.progress.actions, parts[-1].verdicts)
            session.progress = session.progress._replace(
                rows=start + len(rows), touched_at=now, open=True, actions=actions
            )
            touched.append(session)
            if ends:
                ending.append(session)
        effects = self._conclude(touched, ending, parts, origin.partition)
        self._histories.put(known.values())
        effects.after += [partial(self._observe_delay, batch.received_at) for batch in batches]
        return effects

    async def tick(self, partitions: Collection[int]) -> Effects:
        now = self._clock()
        with self._store.read() as db:
            keys = [*graded.idle(db, partitions, now - self._settings.session_idle_minutes * 60, _ENDINGS_PER_TICK)]
            keys += judgings.overruled(db, partitions, now - _JUDGED_WITHIN)
        ending = list(self._histories.take(keys, self._current_rubrics()).values())
        effects = self._conclude(ending, ending, [], min(partitions)) if ending else Effects()
        if 0 in partitions and self._pruning.is_due(now):
            effects.writes.append(partial(prune_verdicts, before=self._settings.retained_since(now)))
        return effects

    def forget(self) -> None:
        self._histories.clear()

    def _current_rubrics(self) -> RubricSet:
        with self._store.read() as db:
            if (stamp := versions.stamp(db)) != self._stamp:
                self._rubrics, self._stamp = RubricSet(self._current.load(db)), stamp
        return self._rubrics

    def _conclude(
        self,
        touched: Sequence[OpenSession],
        ending: Sequence[OpenSession],
        parts: Sequence[Part],
        partition: int,
    ) -> Effects:
        of_rows = [timed for part in parts for timed in part.verdicts]
        withdrawn = [(s.progress.time, s.progress.verdict) for s in ending if s.progress.verdict]
        fresh = of_rows + self._end(ending)
        counts = tally(fresh)
        effects = Effects(after=[partial(_count, counts.copy())])
        counts.subtract(tally(withdrawn))
        effects.events += [verdict for _, verdict in fresh]
        effects.events += self._referrals(of_rows)
        effects.writes.append(partial(graded.save, sessions=[s.progress for s in touched], parts=parts))
        effects.writes.append(partial(tallies.add, partition=partition, counts=counts, now=self._clock()))
        return effects

    def _end(self, ending: Sequence[OpenSession]) -> list[Timed]:
        if not ending:
            return []
        with self._store.read() as db:
            judged = judgings.of_sessions(db, [session.progress.key for session in ending])
        verdicts = []
        for session in ending:
            before = session.progress
            failed = [row for row in judged.get(before.key, []) if row.verdict == "fail"]
            verdict = overruled(session.grader.finish(self._rubrics), failed)
            verdict = replace(verdict, revision=before.verdict.revision + 1 if before.verdict else 0)
            session.progress = before._replace(open=False, judged=len(failed), verdict=verdict)
            verdicts.append((before.time, verdict))
        return verdicts

    def _referrals(self, verdicts: Iterable[Timed]) -> list[Judging]:
        if not self._settings.model_for(Role.JUDGE):
            return []
        return [
            Judging(
                id=digest(verdict.agent, verdict.session_id, verdict.id),
                verdict=msgspec.json.encode(verdict).decode(),
                why=why,
                asked_at=self._clock(),
            )
            for _, verdict in verdicts
            if (why := why_judge(verdict, self._rubrics, self._settings.judge_share))
        ]

    def _observe_delay(self, received_at: float) -> None:
        VERDICT_DELAY.observe(max(0.0, self._clock() - received_at))


def prune_verdicts(db: Connection, before: float) -> None:
    for table in (graded, tallies, judgings):
        table.prune(db, before)


def _fresh_rows(session: OpenSession, chunks: Iterable[Chunk]) -> tuple[list[Row], dict[str, float], bool]:
    """The rows that the session has not had, their times by id, and whether one of them ends it."""
    rows: list[Row] = []
    times: dict[str, float] = {}
    ends = False
    for chunk in chunks:
        if fresh := chunk.without(session.ids):
            session.ids.update(fresh.header.ids)
            session.size += fresh.size
            rows += unpack(fresh.body)
            times.update(zip(fresh.header.ids, fresh.header.times, strict=True))
            ends |= fresh.header.ends
    return rows, times, ends


def _count(counts: Counter[TallyKey]) -> None:
    for key, count in counts.items():
        if key.item:
            ITEM_FAILURES.labels(*_items(key.agent, key.action, key.item)).inc(count)
        else:
            # Names without a rubric may be endless, and must not use up the series.
            names = _clusters(key.agent, key.action) if key.version else (*_agents(key.agent), key.action and OTHER)
            for outcome in get_args(Outcome):
                VERDICTS.labels(*names, outcome).inc(count if outcome == key.verdict else 0)
