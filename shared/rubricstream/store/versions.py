"""Rubric versions, which of them is current, and each decision about them. The diagnoser writes these."""

from typing import Literal, NamedTuple

from sqlalchemy import JSON, Boolean, Column, Connection, Double, Index, Integer, Table, Text, func, select

from rubricstream.rubrics.model import Cluster, Rubric
from rubricstream.store.sql import Serial, cluster_columns, cluster_of, metadata, upsert, values_of

versions = Table(
    "versions",
    metadata,
    *cluster_columns(),
    Column("version", Integer, primary_key=True),
    Column("body", Text, nullable=False),
)

heads = Table(
    "heads",
    metadata,
    *cluster_columns(),
    Column("version", Integer, nullable=False),
    Column("published_at", Double),
    Column("pinned", Boolean, nullable=False),
    Column("stale", Boolean, nullable=False),
    Column("waiting_id", Text),
    Column("waiting", Text),
)

decisions = Table(
    "decisions",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    *cluster_columns(primary_key=False),
    Column("at", Double, nullable=False),
    Column("by", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("snapshot", Text, nullable=False),
    Column("reasons", JSON, nullable=False),
    Index("decisions_by_cluster", "agent", "action"),
)

Outcome = Literal["published", "unchanged", "rejected", "waiting", "repairing", "noted", "refused"]


class Head(NamedTuple):
    """Where a cluster's rubric stands."""

    current: Rubric | None = None
    published_at: float | None = None
    pinned: bool = False
    waiting_id: str | None = None
    waiting: Rubric | None = None
    """A draft that needs a person's approval."""

    @property
    def version(self) -> int:
        return self.current.version if self.current else 0


class Decision(NamedTuple):
    id: str
    """Of the draft or command that was decided."""
    cluster: Cluster
    at: float
    by: str
    outcome: Outcome
    version: int
    """Current after the decision."""
    snapshot: str
    reasons: list[str]


def all_heads(db: Connection, **where: str) -> dict[Cluster, Head]:
    """`where` may name an agent."""
    same = (versions.c.agent == heads.c.agent) & (versions.c.action == heads.c.action)
    query = select(heads, versions.c.body).where(*(heads.c[name] == value for name, value in where.items()))
    query = query.outerjoin(versions, same & (versions.c.version == heads.c.version))
    return {
        cluster_of(row): Head(
            row.body and Rubric.model_validate_json(row.body).but(stale=row.stale),
            row.published_at,
            row.pinned,
            row.waiting_id,
            row.waiting and Rubric.model_validate_json(row.waiting),
        )
        for row in db.execute(query.order_by(heads.c.agent, heads.c.action))
    }


def head(db: Connection, cluster: Cluster) -> Head:
    return all_heads(db, **values_of(cluster)).get(cluster, Head())


def current(db: Connection, **where: str) -> list[Rubric]:
    return [found.current for found in all_heads(db, **where).values() if found.current]


class Current:
    """The current rubrics, for a service that looks often. Only those that have changed are parsed again."""

    def __init__(self) -> None:
        self._known: dict[tuple[Cluster, int, bool], Rubric] = {}

    def load(self, db: Connection) -> list[Rubric]:
        editions = [(cluster_of(row), row.version, row.stale) for row in db.execute(select(heads)) if row.version]
        found = {edition: self._known.get(edition) or head(db, edition[0]).current for edition in editions}
        self._known = {(r.cluster, r.version, r.stale): r for r in found.values() if r}
        return list(self._known.values())


def stamp(db: Connection) -> int:
    """Rises whenever a version is published."""
    return int(db.scalar(select(func.sum(heads.c.version))) or 0)


def decisions_made(db: Connection) -> int:
    """Rises whenever any head changes."""
    return db.execute(select(func.count()).select_from(decisions)).scalar_one()


def version(db: Connection, cluster: Cluster, number: int) -> Rubric | None:
    body = db.scalar(select(versions.c.body).filter_by(**values_of(cluster), version=number))
    return None if body is None else Rubric.model_validate_json(body)


def record(db: Connection, decision: Decision, after: Head) -> None:
    """Store a decision and the head that it leads to."""
    where = values_of(decision.cluster)
    facts = {name: value for name, value in decision._asdict().items() if name != "cluster"}
    db.execute(decisions.insert().values(where | facts))
    if decision.outcome == "published" and after.current:
        db.execute(versions.insert().values(**where, version=after.version, body=after.current.model_dump_json()))
    standing = {
        "version": after.version,
        "published_at": after.published_at,
        "pinned": after.pinned,
        "stale": bool(after.current and after.current.stale),
        "waiting_id": after.waiting_id,
        "waiting": after.waiting and after.waiting.model_dump_json(),
    }
    upsert(db, heads, [where | standing])


def decided(db: Connection, **where: str) -> list[Decision]:
    """Decisions, the oldest first. `where` may name an id, or a cluster's values and a snapshot."""
    return [
        Decision(row.id, cluster_of(row), row.at, row.by, row.outcome, row.version, row.snapshot, row.reasons)
        for row in db.execute(select(decisions).filter_by(**where).order_by(decisions.c.number))
    ]
