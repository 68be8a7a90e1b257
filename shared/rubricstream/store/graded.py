"""Stored verdicts, of rows and of sessions. The grader writes them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar
from zlib import crc32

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
    func,
    select,
)

from rubricstream.store import breaches
from rubricstream.store.sql import among, in_groups, metadata, upsert
from rubricstream.verdicts import Verdict

row_verdicts = Table(
    "row_verdicts",
    metadata,
    Column("key", BigInteger, primary_key=True),
    # How many rows of the session were graded before these.
    Column("start", Integer, primary_key=True),
    Column("ids", LargeBinary, nullable=False),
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
    Column("time", Double, nullable=False, index=True),
    Column("touched_at", Double, nullable=False),
    Column("open", Boolean, nullable=False),
    Column("judged", Integer, nullable=False),
    Column("actions", Text, nullable=False),
    Column("outcome", Text),
    Column("verdict", LargeBinary),
    Index("session_verdicts_by_age", "open", "touched_at"),
)

T = TypeVar("T")
Timed = tuple[float, Verdict]

_LONGEST_ACTIONS = 9 * 500

_encode = msgspec.msgpack.Encoder().encode
_verdict = msgspec.msgpack.Decoder(Verdict).decode
_ids = msgspec.msgpack.Decoder(list[str]).decode
_timed = msgspec.msgpack.Decoder(list[Timed]).decode


class Part(NamedTuple):
    """Some rows of a session, graded together."""

    key: int
    start: int
    ids: list[str]
    """Also of the context rows, which have no verdict."""
    verdicts: list[Timed]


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
    actions: str = ""
    """The marks of its actions, by which a list of sessions is filtered."""


@lru_cache(maxsize=8192)
def action_mark(action: str) -> str:
    return f" {crc32(action.encode()):08x}"


def with_actions(marks: str, verdicts: Iterable[Timed]) -> str:
    for action in {verdict.action or "" for _, verdict in verdicts}:
        if (mark := action_mark(action)) not in marks and len(marks) < _LONGEST_ACTIONS:
            marks += mark
    return marks


def save(db: Connection, sessions: Sequence[Progress], parts: Sequence[Part]) -> None:
    records = [
        s._asdict() | {"outcome": s.verdict and s.verdict.verdict, "verdict": s.verdict and _encode(s.verdict)}
        for s in sessions
    ]
    upsert(db, session_verdicts, records)
    packed = [{"key": p.key, "start": p.start, "ids": _encode(p.ids), "verdicts": _encode(p.verdicts)} for p in parts]
    upsert(db, row_verdicts, packed)
    ended = {s.key: (s.time, s.verdict) for s in sessions if s.verdict and not s.open}
    breaches.forget(db, (key for key, (_, verdict) in ended.items() if verdict.revision), row_id="")
    breaches.add(db, [*ended.values(), *(timed for part in parts for timed in part.verdicts if timed[1].failed)])


def progress(db: Connection, keys: Iterable[int]) -> Iterator[Progress]:
    query = select(*(session_verdicts.c[name] for name in Progress._fields))
    for group in in_groups(keys):
        for row in db.execute(query.where(among(db, session_verdicts.c.key, group))):
            yield Progress._make(row)._replace(verdict=row.verdict and _verdict(row.verdict))


def of_rows(db: Connection, keys: Iterable[int]) -> dict[int, list[Timed]]:
    return _gather(db, keys, row_verdicts.c.verdicts, _timed)


def graded_ids(db: Connection, keys: Iterable[int]) -> dict[int, list[str]]:
    return _gather(db, keys, row_verdicts.c.ids, _ids)


def _gather(
    db: Connection, keys: Iterable[int], column: Column[bytes], decode: Callable[[bytes], list[T]]
) -> dict[int, list[T]]:
    found: dict[int, list[T]] = {}
    query = select(row_verdicts.c.key, column).order_by(row_verdicts.c.key, row_verdicts.c.start)
    for group in in_groups(keys):
        for key, packed in db.execute(query.where(among(db, row_verdicts.c.key, group))):
            found.setdefault(key, []).extend(decode(packed))
    return found


def idle(db: Connection, partitions: Collection[int], before: float, limit: int) -> Sequence[int]:
    columns = session_verdicts.c
    query = select(columns.key).filter_by(open=True).where(columns.touched_at <= before)
    return db.scalars(query.where(columns.partition.in_(partitions)).order_by(columns.touched_at).limit(limit)).all()


def open_by_agent(db: Connection) -> dict[str, int]:
    query = select(session_verdicts.c.agent, func.count()).filter_by(open=True).group_by(session_verdicts.c.agent)
    return dict(db.execute(query).all())


def forget_rows(db: Connection, keys: Iterable[int]) -> None:
    for group in in_groups(keys):
        db.execute(delete(row_verdicts).where(row_verdicts.c.key.in_(group)))
        breaches.forget(db, group)


def prune(db: Connection, before: float) -> None:
    old = (session_verdicts.c.open.is_(False), session_verdicts.c.touched_at < before)
    for table in (row_verdicts, breaches.breaches):
        db.execute(delete(table).where(table.c.key.in_(select(session_verdicts.c.key).where(*old))))
    db.execute(delete(session_verdicts).where(*old))
