"""Models' valid replies, by a digest of the request. Prompts are not kept."""

from sqlalchemy import Column, Connection, Double, LargeBinary, Table, Text, delete, select

from rubricstream.store.sql import metadata, upsert

replies = Table(
    "replies",
    metadata,
    Column("key", Text, primary_key=True),
    # Bytes, since PostgreSQL's text cannot hold a NUL.
    Column("text", LargeBinary, nullable=False),
    Column("stored", Double, nullable=False, index=True),
)


def find(db: Connection, key: str) -> str | None:
    text: bytes | None = db.scalar(select(replies.c.text).filter_by(key=key))
    return None if text is None else text.decode()


def keep(db: Connection, key: str, text: str, now: float) -> None:
    upsert(db, replies, [{"key": key, "text": text.encode(), "stored": now}])


def prune(db: Connection, before: float) -> None:
    db.execute(delete(replies).where(replies.c.stored < before))
