"""Stored verdicts, of rows and of sessions. The grader writes them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    delete,
    select,
)

from rubricstream.store.sql import in_groups, metadata, upsert
from rubricstream.verdicts import Verdict

row_verdicts = Table(
    "row_verdicts",
    metadata,
    Column("key", BigInteger, primary_key=True),
    # How many rows of the session were graded before these.
    Column("start", Integer, primary_key=True),
    Column("verdicts", LargeBinary, nullable=False),
)

session_verdicts = Table(
    "session_verdicts",
    metadata,
    Column("key", BigInteger, primary_key=True, autoincrement=False),
    Column("agent", Text, nullable=False),
    Column("session_id", Text, nullable=False),
    Column("partition", Integer, nullable=False),
    Column("rows", Integer, nullable=False),
    Column("time", Double, nullable=False),
    Column("touched_at", Double, nullable=False),
    Column("open", Boolean, nullable=False),
    Column("judged", Integer, nullable=False),
    Column("outcome", Text),
    Column("verdict", LargeBinary),
    Index("session_verdicts_by_age", "open", "touched_at"),
)

Timed = tuple[float, Verdict]

_encode = msgspec.msgpack.Encoder().encode
_verdict = msgspec.msgpack.Decoder(Verdict).decode
_timed = msgspec.msgpack.Decoder(list[Timed]).decode


class Progress(NamedTuple):
    """How far a session has been graded."""

    key: int
    agent: str
    session_id: str
    partition: int
    rows: int = 0
    time: float = 0
    """Of its first row."""
    touched_at: float = 0
    open: bool = True
    judged: int = 0
    """How many failures that a model found are in `verdict`."""
    verdict: Verdict | None = None
    """From when it last ended."""


def save(db: Connection, sessions: Iterable[Progress], verdicts: Mapping[tuple[int, int], list[Timed]]) -> None:
    """`verdicts` are by (session key, start)."""
    records = [
        s._asdict() | {"outcome": s.verdict and s.verdict.verdict, "verdict": s.verdict and _encode(s.verdict)}
        for s in sessions
    ]
    upsert(db, session_verdicts, records)
    parts = [{"key": key, "start": start, "verdicts": _encode(part)} for (key, start), part in verdicts.items() if part]
    upsert(db, row_verdicts, parts)


def progress(db: Connection, keys: Iterable[int]) -> Iterator[Progress]:
    query = select(*(session_verdicts.c[name] for name in Progress._fields))
    for group in in_groups(keys):
        for row in db.execute(query.where(session_verdicts.c.key.in_(group))):
            yield Progress._make(row)._replace(verdict=row.verdict and _verdict(row.verdict))


def of_rows(db: Connection, keys: Iterable[int]) -> dict[int, list[Timed]]:
    found: dict[int, list[Timed]] = {}
    query = select(row_verdicts.c.key, row_verdicts.c.verdicts).order_by(row_verdicts.c.key, row_verdicts.c.start)
    for group in in_groups(keys):
        for key, verdicts in db.execute(query.where(row_verdicts.c.key.in_(group))):
            found.setdefault(key, []).extend(_timed(verdicts))
    return found


def idle(db: Connection, partitions: Collection[int], before: float, limit: int) -> Sequence[int]:
    columns = session_verdicts.c
    query = select(columns.key).filter_by(open=True).where(columns.touched_at <= before)
    return db.scalars(query.where(columns.partition.in_(partitions)).order_by(columns.touched_at).limit(limit)).all()


def forget_rows(db: Connection, keys: Iterable[int]) -> None:
    for group in in_groups(keys):
        db.execute(delete(row_verdicts).where(row_verdicts.c.key.in_(group)))


def prune(db: Connection, before: float) -> None:
    old = (session_verdicts.c.open.is_(False), session_verdicts.c.touched_at < before)
    db.execute(delete(row_verdicts).where(row_verdicts.c.key.in_(select(session_verdicts.c.key).where(*old))))
    db.execute(delete(session_verdicts).where(*old))
