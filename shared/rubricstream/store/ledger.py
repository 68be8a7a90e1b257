"""What each role has spent or reserved in each period, in billionths of a dollar so that sums are exact.

A reservation is booked like any spending and corrected later. So one that is never settled stays.
"""

from sqlalchemy import BigInteger, Column, Connection, Double, Table, Text, delete, func, select

from rubricstream.store.sql import metadata, upsert

UNITS_PER_DOLLAR = 10**9
_DAY = 86_400

ledger = Table(
    "ledger",
    metadata,
    Column("period", Text, primary_key=True),
    Column("role", Text, primary_key=True),
    Column("amount", BigInteger, nullable=False),
    Column("updated", Double, nullable=False),
)


def by_role(db: Connection, period: str) -> dict[str, int]:
    return {row.role: row.amount for row in db.execute(select(ledger).filter_by(period=period))}


def book(db: Connection, period: str, role: str, amount: int, now: float) -> None:
    upsert(db, ledger, [{"period": period, "role": role, "amount": amount, "updated": now}], add=["amount"])


def prune(db: Connection, before: float) -> None:
    """Forget periods that were over by then. A day's grace keeps a short retention from resetting today's cap."""
    over = select(ledger.c.period).group_by(ledger.c.period).having(func.max(ledger.c.updated) < before - _DAY)
    db.execute(delete(ledger).where(ledger.c.period.in_(over)))
