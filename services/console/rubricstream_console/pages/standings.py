"""Where every rubric stands, read without opening one."""

from typing import NamedTuple

from sqlalchemy import Connection, select

from rubricstream.rubrics.model import Cluster
from rubricstream.store import schedule, versions


class Standing(NamedTuple):
    version: int = 0
    pinned: bool = False
    stale: bool = False
    waiting_id: str | None = None
    drift: str | None = None


def standings(db: Connection, **where: str) -> dict[Cluster, Standing]:
    """Of the clusters that have a version or a waiting draft. `where` may name an agent and an action."""
    heads, planned = versions.heads.c, schedule.schedule.c
    same = (planned.agent == heads.agent) & (planned.action == heads.action)
    query = select(heads.agent, heads.action, heads.version, heads.pinned, heads.stale, heads.waiting_id, planned.drift)
    query = query.outerjoin(schedule.schedule, same).where(*(heads[name] == value for name, value in where.items()))
    rows = db.execute(query.order_by(heads.agent, heads.action))
    return {Cluster(row.agent, row.action or None): Standing(*row[2:]) for row in rows if row.version or row.waiting_id}
