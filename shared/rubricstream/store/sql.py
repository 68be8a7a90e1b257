"""What the tables share, and the few statements that the two databases spell differently."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import BigInteger, Column, Connection, Integer, MetaData, Row, Table, Text, func, select
from sqlalchemy.dialects import postgresql, sqlite

from rubricstream.ids import number
from rubricstream.rubrics.model import Cluster

T = TypeVar("T")

metadata = MetaData()

Serial = BigInteger().with_variant(Integer, "sqlite")
"""The type of a primary key that the database counts up."""


def cluster_columns(*, primary_key: bool = True) -> list[Column[str]]:
    """A key cannot be null, so an empty action stands for the agent's session rubric."""
    return [Column(name, Text, primary_key=primary_key, nullable=False) for name in Cluster._fields]


def values_of(cluster: Cluster) -> dict[str, Any]:
    return {"agent": cluster.agent, "action": cluster.action or ""}


def cluster_of(row: Row[Any]) -> Cluster:
    return Cluster(row.agent, row.action or None)


def insert(db: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An insert that can say what happens on a conflict."""
    return postgresql.insert(table) if db.dialect.name == "postgresql" else sqlite.insert(table)


def insert_new(db: Connection, table: Table, records: Sequence[Mapping[str, Any]]) -> None:
    """Insert the records whose primary key is not there yet."""
    if records:
        db.execute(insert(db, table).on_conflict_do_nothing(), records)


def upsert(db: Connection, table: Table, records: Sequence[Mapping[str, Any]], add: Sequence[str] = ()) -> None:
    """Insert, or overwrite the given columns. Those named in `add` are added to instead."""
    if not records:
        return
    statement = insert(db, table)
    changes = {
        name: table.c[name] + statement.excluded[name] if name in add else statement.excluded[name]
        for name in records[0]
        if not table.c[name].primary_key
    }
    db.execute(statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes), records)


def lock(db: Connection, name: str) -> None:
    """Make write transactions that name the same lock take turns. SQLite's always do."""
    if db.dialect.name == "postgresql":
        db.execute(select(func.pg_advisory_xact_lock(number(name))))


def in_groups(values: Iterable[T], size: int = 1000) -> Iterator[list[T]]:
    """Lists short enough for one IN clause."""
    remaining = iter(values)
    while group := list(islice(remaining, size)):
        yield group
