"""How far each audit table has been read."""

from sqlalchemy import Column, Connection, Double, Table, Text, select

from rubricstream.store.sql import metadata, upsert

cursors = Table("cursors", metadata, Column("source", Text, primary_key=True), Column("time", Double, nullable=False))


def position(db: Connection, source: str) -> float | None:
    time: float | None = db.scalar(select(cursors.c.time).filter_by(source=source))
    return time


def move(db: Connection, source: str, time: float) -> None:
    upsert(db, cursors, [{"source": source, "time": time}])
