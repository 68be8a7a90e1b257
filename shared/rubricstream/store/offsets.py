"""How far each service has read."""

from typing import NamedTuple

from sqlalchemy import BigInteger, Column, Connection, Integer, Table, Text, bindparam, select

from rubricstream.errors import TryLater
from rubricstream.store.sql import insert, metadata

offsets = Table(
    "offsets",
    metadata,
    Column("service", Text, primary_key=True),
    Column("topic", Text, primary_key=True),
    Column("partition", Integer, primary_key=True),
    Column("epoch", Text, nullable=False),
    Column("next", BigInteger, nullable=False),
)


_POSITION = select(offsets.c.epoch, offsets.c.next).where(*(key == bindparam(key.name) for key in offsets.primary_key))


class Position(NamedTuple):
    epoch: str
    offset: int


class Overtaken(TryLater):
    """Another replica handled these messages first."""


def position(db: Connection, service: str, topic: str, partition: int) -> Position:
    found = db.execute(_POSITION, {"service": service, "topic": topic, "partition": partition}).first()
    return Position(*found) if found else Position("", 0)


def move(db: Connection, service: str, topic: str, partition: int, old: Position, new: Position) -> None:
    """Compare and set."""
    statement = (
        insert(db, offsets)
        .values(service=service, topic=topic, partition=partition, epoch=new.epoch, next=new.offset)
        .on_conflict_do_update(
            index_elements=offsets.primary_key,
            set_={"epoch": new.epoch, "next": new.offset},
            where=(offsets.c.epoch == old.epoch) & (offsets.c.next == old.offset),
        )
        .returning(offsets.c.next)
    )
    if db.execute(statement).first() is None:
        raise Overtaken(f"Another {service} moved {topic}[{partition}] past offset {old.offset}")
