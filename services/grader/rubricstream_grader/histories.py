"""The sessions that a grader is in the middle of: in memory while there is room, else rebuilt from the store."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cachetools import LRUCache

from rubricstream.errors import TryLater
from rubricstream.events import Topic
from rubricstream.grading import RubricSet, SessionGrader
from rubricstream.metrics.pipeline import HISTORIES_CUT
from rubricstream.rows import Row
from rubricstream.settings import Settings
from rubricstream.store import Store, graded, offsets, sessions
from rubricstream.store.graded import Progress

_BYTES_PER_SESSION = 2000
_BYTES_PER_STORED_ROW = 1000


@dataclass(slots=True)
class OpenSession:
    progress: Progress
    grader: SessionGrader
    ids: set[str] = field(default_factory=set)
    size: int = _BYTES_PER_SESSION


class Histories:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        room = settings.session_memory_bytes
        self._held: LRUCache[int, OpenSession] = LRUCache(room, lambda session: min(room, session.size))

    def take(self, keys: Iterable[int], rubrics: RubricSet) -> dict[int, OpenSession]:
        """Those of the sessions that have been graded before. Give them back with `put`."""
        wanted = set(keys)
        found = {key: self._held.pop(key) for key in wanted if key in self._held}
        if missing := wanted - found.keys():
            found |= self._rebuild(missing, rubrics)
        return found

    def begin(self, progress: Progress, *, cut: bool = False) -> OpenSession:
        grader = SessionGrader(progress.agent, progress.session_id, history_rows=self._settings.history_rows, cut=cut)
        return OpenSession(progress, grader)

    def put(self, touched: Iterable[OpenSession]) -> None:
        self._held.update({session.progress.key: session for session in touched if session.progress.open})

    def clear(self) -> None:
        self._held.clear()

    def _rebuild(self, keys: set[int], rubrics: RubricSet) -> dict[int, OpenSession]:
        """The clusterer keeps the rows, and may be ahead of the grader or behind it."""
        with self._store.read() as db:
            known = list(graded.progress(db, keys))
            # Offsets first: rows that the clusterer stores in between must not look lost.
            behind = {
                partition
                for partition in {progress.partition for progress in known}
                if offsets.position(db, "clusterer", Topic.ROWS, partition)
                < offsets.position(db, "grader", Topic.ROWS, partition)
            }
            ids = graded.graded_ids(db, [progress.key for progress in known])
            stored = {session.key: session.rows for session in sessions.load(db, ids)}
        return {
            p.key: self._replay(p, set(ids[p.key]), stored.get(p.key, []), rubrics, may_come=p.partition in behind)
            for p in known
        }

    def _replay(
        self, progress: Progress, ids: set[str], stored: list[Row], rubrics: RubricSet, *, may_come: bool
    ) -> OpenSession:
        rows = [row for row in stored if row.id in ids]
        cut = len(rows) < len(ids)
        if cut and may_come:
            raise TryLater("Waiting for the clusterer to store the earlier rows of a session")
        HISTORIES_CUT.inc(cut)
        session = self.begin(progress, cut=cut)
        session.ids = ids
        for row in rows:
            session.grader.add(row, rubrics)
        session.size += len(rows) * _BYTES_PER_STORED_ROW
        return session
