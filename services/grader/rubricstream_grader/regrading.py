"""Grades stored sessions as wholes, in place of any verdicts that they had."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from rubricstream.grading import RubricSet, grade_session
from rubricstream.store import Store, graded, sessions, tallies
from rubricstream.store.graded import Part, Progress, Timed
from rubricstream.store.sql import in_groups
from rubricstream.verdicts import Verdict
from rubricstream_grader.counting import tally

_SESSIONS_PER_COMMIT = 500


def regrade(store: Store, keys: Iterable[int], rubrics: RubricSet, now: float) -> Iterator[list[Verdict]]:
    """Yield each session's row verdicts and then its own. Only sessions whose verdicts change are written."""
    for group in in_groups(keys, _SESSIONS_PER_COMMIT):
        changed: list[Progress] = []
        fresh: list[Part] = []
        withdrawn: list[Timed] = []
        with store.read() as db:
            known = {progress.key: progress for progress in graded.progress(db, group)}
            earlier = graded.of_rows(db, known)
            for session, outline in sessions.load_with_outlines(db, group):
                key, before = outline.key, known.get(outline.key)
                times = {id_: at for h in outline.headers for id_, at in zip(h.ids, h.times, strict=True)}
                of_rows, whole = grade_session(session, rubrics)
                yield [*of_rows, whole]
                timed = [(times[verdict.id or ""], verdict) for verdict in of_rows]
                if before and before.verdict:
                    if timed == earlier.get(key, []) and whole == replace(before.verdict, revision=0):
                        continue
                    withdrawn.append((before.time, before.verdict))
                    whole = replace(whole, revision=before.verdict.revision + 1)
                withdrawn += earlier.get(key, [])
                fresh.append(Part(key, 0, list(times), timed))
                rows, began = outline.rows, min(times.values())
                ended = Progress(key, session.agent, session.id, 0, rows, began, now, open=False, verdict=whole)
                changed.append(ended._replace(actions=graded.with_actions("", timed)))
        counts = tally([timed for part in fresh for timed in part.verdicts])
        counts.update(tally((progress.time, progress.verdict) for progress in changed if progress.verdict))
        counts.subtract(tally(withdrawn))
        with store.write() as db:
            graded.forget_rows(db, [progress.key for progress in changed if progress.key in known])
            graded.save(db, changed, fresh)
            tallies.add(db, 0, counts, now)
