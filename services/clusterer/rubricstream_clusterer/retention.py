"""Keeps sessions, windows and the records of model calls bounded."""

from collections.abc import Iterable

from sqlalchemy import Connection

from rubricstream.settings import Settings
from rubricstream.store import labels, ledger, replies, sessions, slices, snapshots, versions


def prune(db: Connection, settings: Settings, now: float, spare: Iterable[int] = ()) -> None:
    """Drop what is old, and then the oldest sessions that exceed the cap. Labelled, reference and `spare` ones stay."""
    before = settings.retained_since(now)
    rubrics = [rubric for head in versions.all_heads(db).values() for rubric in (head.current, head.waiting) if rubric]
    references = {rubric.provenance.snapshot for rubric in rubrics}
    labels.prune(db, before, now - settings.label_days * 86400)
    keep = {*spare, *labels.labelled_keys(db)}
    for snapshot_id in references:
        if snapshot := snapshots.load(db, snapshot_id):
            keep.update(snapshot.sessions)
    sessions.prune(db, max(before, sessions.overflow_time(db, settings.retention_bytes)), keep)
    snapshots.prune(db, before, references)
    slices.prune(db, before)
    ledger.prune(db, min(before, now - 2 * 86400))
    replies.prune(db, before)
