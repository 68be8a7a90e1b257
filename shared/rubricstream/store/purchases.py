"""The labels that each budget has bought or asked for. The optimizer writes them."""

import time
from collections.abc import Callable, Mapping

from sqlalchemy import JSON, Column, Connection, Double, Table, Text, delete, func, select

from rubricstream.iro import Label, OutOfLabels
from rubricstream.store.database import Store
from rubricstream.store.sql import lock, metadata, upsert

purchases = Table(
    "purchases",
    metadata,
    Column("account", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("label", JSON(none_as_null=True)),
    Column("at", Double, nullable=False),
)


class StoredLedger:
    """One budget's ledger. A booking that a crash left unanswered stays paid, and serves if its key comes again."""

    def __init__(self, store: Store, account: str, clock: Callable[[], float] = time.time) -> None:
        self._store, self._account, self._clock = store, account, clock

    def bookings(self) -> Mapping[str, Label | None]:
        with self._store.read() as db:
            rows = db.execute(select(purchases).filter_by(account=self._account).order_by("at", "key"))
            return {row.key: row.label and Label(*row.label) for row in rows}

    def book(self, key: str, label: Label | None, limit: int) -> Label | None:
        with self._store.write() as db:
            lock(db, f"purchases {self._account}")
            found = db.execute(select(purchases).filter_by(account=self._account, key=key)).first()
            if found and label is None:
                return Label(*found.label) if found.label else None
            count = select(func.count()).select_from(purchases).filter_by(account=self._account)
            if not found and db.execute(count).scalar_one() >= limit:
                raise OutOfLabels(f"All {limit} labels are spent.")
            upsert(db, purchases, [{"account": self._account, "key": key, "label": label, "at": self._clock()}])
        return label

    def release(self, key: str) -> None:
        with self._store.write() as db:
            lock(db, f"purchases {self._account}")
            db.execute(delete(purchases).filter_by(account=self._account, key=key).where(purchases.c.label.is_(None)))


def prune(db: Connection, before: float) -> None:
    """Forget whole accounts that were last used by then. Forgetting part of one would refill its budget."""
    idle = select(purchases.c.account).group_by(purchases.c.account).having(func.max(purchases.c.at) < before)
    db.execute(delete(purchases).where(purchases.c.account.in_(idle)))
