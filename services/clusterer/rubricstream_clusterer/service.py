"""The clusterer service."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import get_args

from cachetools import TTLCache
from sqlalchemy import Connection

from rubricstream.chunks import Chunk
from rubricstream.events import Event, Labelling, Refresh, RowBatch, Topic
from rubricstream.metrics.pipeline import DRIFT, LABELS, ROWS_REPEATED, ROWS_STORED, ROWS_UNCLUSTERED
from rubricstream.runtime.service import Clock, Effects, Every, Origin, Service, Write
from rubricstream.settings import Settings
from rubricstream.store import Store, labels, sessions, slices, versions
from rubricstream.windows import Slice, SliceKey
from rubricstream_clusterer import retention, scheduling
from rubricstream_clusterer.matching import match
from rubricstream_clusterer.slicing import slices_of

_BYTES_PER_ID = 200
_REVIEW_SHARE = 0.1
_LONGEST_REVIEW_GAP = 120
_CLOCK_LEEWAY = 120
"""Another replica may commit rows some time after it has dated them."""


@dataclass(slots=True)
class _Seen:
    rows: int = 0
    ids: set[str] = field(default_factory=set)


class Clusterer(Service):
    name = "clusterer"
    topics = (Topic.ROWS, Topic.REQUESTS)

    def __init__(self, settings: Settings, store: Store, clock: Clock = time.time) -> None:
        self._settings, self._store, self._clock = settings, store, clock
        # Nobody waits for a window.
        self.gather_seconds = min(2, settings.tick_seconds)
        room = settings.session_memory_bytes
        self._seen: TTLCache[int, _Seen] = TTLCache(
            room, settings.session_idle_minutes * 60, clock, lambda seen: min(room, (len(seen.ids) + 2) * _BYTES_PER_ID)
        )
        self._clusters: set[tuple[str, str]] | None = None
        self._current = versions.Current()
        self._pruning, self._rematching = Every(600), Every(2 * settings.tick_seconds)
        self._matched_at = self._next_review = 0.0

    async def handle(self, events: Sequence[Event], origin: Origin) -> Effects:
        effects = self.keep([chunk for e in events if isinstance(e, RowBatch) for chunk in e.chunks], origin.partition)
        effects.writes += [self._take_labels(event) for event in events if isinstance(event, Labelling)]
        if any(isinstance(event, Refresh) for event in events):
            with self._store.read() as db:
                effects.add(scheduling.review(db, self._current, self._settings, self._clock(), asked=True))
        return effects

    def keep(self, chunks: Sequence[Chunk], partition: int = 0) -> Effects:
        """Store and count the rows that are new."""
        seen = self._recall({chunk.key for chunk in chunks})
        placed: list[tuple[int, Chunk]] = []
        for chunk in chunks:
            session = seen[chunk.key]
            if fresh := chunk.without(session.ids):
                placed.append((session.rows, fresh))
                session.rows += len(fresh.header.ids)
                session.ids.update(fresh.header.ids)
        self._seen.update(seen)
        stored = sum(len(chunk.header.ids) for _, chunk in placed)
        repeated = sum(len(chunk.header.ids) for chunk in chunks) - stored
        effects = Effects(after=[partial(ROWS_STORED.inc, stored), partial(ROWS_REPEATED.inc, repeated)])
        if placed:
            now, sample_size = self._clock(), self._settings.sample_sessions
            counted = self._within_limit(slices_of((chunk.agent, chunk.key, chunk.header) for _, chunk in placed))
            effects.writes.append(lambda db: sessions.append(db, placed, now))
            effects.writes.append(lambda db: slices.add(db, partition, counted, sample_size, now))
        return effects

    async def tick(self, partitions: Collection[int]) -> Effects:
        if 0 not in partitions:  # One replica looks after all clusters.
            DRIFT.clear()
            LABELS.clear()
            return Effects()
        now = self._clock()
        if now < self._next_review:
            return Effects()
        with self._store.read() as db:
            effects = scheduling.review(db, self._current, self._settings, now)
            # A review grows with the number of clusters, and rows wait meanwhile.
            self._next_review = now + min((self._clock() - now) / _REVIEW_SHARE, _LONGEST_REVIEW_GAP)
            if self._rematching.is_due(now):
                effects.add(self._match_waiting(db, now))
        if self._pruning.is_due(now):
            effects.writes.append(partial(retention.prune, settings=self._settings, now=now))
            self._clusters = None
        return effects

    def forget(self) -> None:
        self._seen.clear()
        self._matched_at = 0.0
        self._clusters = None

    def _take_labels(self, labelling: Labelling) -> Write:
        given = {labels.id_of(label): label for label in labelling.labels}
        if labelling.withdraw:
            return partial(labels.withdraw, ids=given)
        with self._store.read() as db:
            matches = match(db, given, {agent for agent, _ in slices.counts(db)})

        def write(db: Connection) -> None:
            labels.save(db, labelling.labels, labelling.by, self._clock())
            labels.settle(db, matches)

        return write

    def _match_waiting(self, db: Connection, now: float) -> Effects:
        """For labels that came before their rows."""
        states = labels.states(db)
        for state in get_args(labels.State):
            LABELS.labels(state).set(states[state])
        if not states["waiting"]:
            return Effects()
        agents = {agent for agent, _ in slices.counts(db)}
        matches = match(db, labels.waiting(db), agents, self._matched_at - _CLOCK_LEEWAY)
        self._matched_at = now
        return Effects(writes=[partial(labels.settle, matches=matches)])

    def _recall(self, keys: set[int]) -> dict[int, _Seen]:
        with self._seen.timer:  # Stops its clock, so that nothing expires between the two look-ups.
            seen = {key: self._seen[key] for key in keys if key in self._seen}
        if missing := keys - seen.keys():
            seen.update({key: _Seen() for key in missing})
            with self._store.read() as db:
                for outline in sessions.outlines(db, missing):
                    seen[outline.key] = _Seen(outline.rows, {id_ for header in outline.headers for id_ in header.ids})
        return seen

    def _within_limit(self, counted: dict[SliceKey, Slice]) -> dict[SliceKey, Slice]:
        if self._clusters is None:
            with self._store.read() as db:
                self._clusters = set(slices.counts(db))
        for key in [key for key in counted if key[:2] not in self._clusters]:
            if len(self._clusters) < self._settings.cluster_limit:
                self._clusters.add(key[:2])
            elif key[:2] not in self._clusters:
                ROWS_UNCLUSTERED.inc(counted.pop(key).rows)
        return counted
