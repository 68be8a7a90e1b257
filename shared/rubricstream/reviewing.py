"""Which sessions to ask a reviewer about, and which answers the optimizer and the gate may each read."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from sqlalchemy import Connection, select

from rubricstream.ids import number
from rubricstream.sessions import Session
from rubricstream.store import Store, labels, sessions
from rubricstream.store.graded import session_verdicts
from rubricstream.store.labels import Review
from rubricstream.store.sql import in_groups

FOLDS = 5
"""A session is in fold `group % FOLDS`. The last fold is the gate's split."""
HOLD_OUT_FROM = 1500
"""With fewer labels the gate cross-validates, since a fifth of them is too few to measure on and too many to spare."""

_QUEUED_FROM = 2000


class Reviewed(NamedTuple):
    session: Session
    review: Review


def asking_order(keys: Iterable[int]) -> list[int]:
    """By chance, and the same each time. Chance keeps every label fit to report rates from."""
    return sorted(keys, key=lambda key: number(f"ask {key}"))


def queue(db: Connection, agent: str) -> list[int]:
    """The keys of an agent's recent sessions that have no label, the next to ask about first. Open ones come last."""
    query = select(session_verdicts.c.key, session_verdicts.c.open).filter_by(agent=agent)
    is_open = {
        row.key: row.open for row in db.execute(query.order_by(session_verdicts.c.time.desc()).limit(_QUEUED_FROM))
    }
    labelled = {key for key, review in labels.reviews(db, agent).items() if review.session}
    return sorted(asking_order(is_open.keys() - labelled), key=is_open.__getitem__)


def reviewed(store: Store, reviews: Mapping[int, Review]) -> Iterator[Reviewed]:
    """The stored sessions of these reviews, a few in memory at a time."""
    for keys in in_groups(reviews, 100):
        with store.read() as db:
            loaded = {session.key: session for session in sessions.load(db, keys)}
        yield from (Reviewed(loaded[key], reviews[key]) for key in keys if key in loaded)


def has_outcome(session: Session, review: Review) -> bool:
    """A pass for some of its rows does not say that a session passed."""
    return bool(review.session or review.failed) or all(row.is_context or row.id in review.rows for row in session.rows)
