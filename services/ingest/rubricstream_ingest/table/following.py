"""Follows an audit table, and hands its new rows to the services."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import islice
from urllib.parse import urlsplit

from rubricstream.errors import RubricstreamError, TryLater
from rubricstream.events import Rejected, Topic
from rubricstream.ids import digest
from rubricstream.intake import RowParser
from rubricstream.metrics.ingest import ROWS, TABLE_READ_AT
from rubricstream.rows import Row
from rubricstream.runtime.service import Clock
from rubricstream.settings import Settings
from rubricstream.store import Store, cursors, outbox
from rubricstream_ingest.packing import pack
from rubricstream_ingest.table.reading import Table, connect, url_of

log = logging.getLogger(__name__)

_PAGE = 5000
_LIVE_HOURS = 24


def start_following(settings: Settings, store: Store, partitions: Callable[[], int]) -> None:
    """Follow the table in a thread that ends with the process. A wrong setting raises SetupError at once."""
    with suppress(TryLater), closing(connect(settings)) as client:
        Table(client, settings, RowParser(settings)).newest(time.time())
    threading.Thread(target=_follow, args=(settings, store, partitions), name="audit table", daemon=True).start()


def _follow(settings: Settings, store: Store, partitions: Callable[[], int]) -> None:
    follower = TableFollower(settings, store, lambda bad: log.warning("Rejected %s: %s", bad.place, bad.reason))
    last_problem = None
    while True:
        problem = None
        try:
            for rows in follower.poll():
                _hand_over(rows, settings, store, partitions())
            TABLE_READ_AT.set_to_current_time()
        except Exception as error:
            # Only our own messages are known to quote no row.
            problem = str(error) if isinstance(error, RubricstreamError) else type(error).__name__
            if problem != last_problem:
                log.warning("The audit table waits: %s", problem)
        last_problem = problem
        time.sleep(settings.audit_poll_seconds)


def _hand_over(rows: list[Row], settings: Settings, store: Store, partitions: int) -> None:
    batches = list(pack(rows, partitions, time.time()))
    with store.write() as db:
        if outbox.backlog(db, Topic.ROWS) > settings.max_backlog_bytes:
            raise TryLater("earlier rows are still waiting for the services")
        outbox.send(db, batches)
    ROWS.inc(len(rows))


class TableFollower:
    """Gives each new row of the table at least once, also across restarts. Later stages drop repeats by id."""

    def __init__(
        self, settings: Settings, store: Store, on_reject: Callable[[Rejected], None], clock: Clock = time.time
    ) -> None:
        self._settings, self._store, self._on_reject, self._clock = settings, store, on_reject, clock
        self._parser = RowParser(settings)
        address = urlsplit(url_of(settings))
        self._source = digest(address.netloc.rpartition("@")[2], address.path, settings.audit_table)
        self._given: dict[str, float] = {}
        """What lies in the overlap and needs no second sending, with its time."""

    def poll(self) -> Iterator[list[Row]]:
        """Pages of new rows. Make each durable before asking for the next, which moves the stored cursor past it.

        Raises TryLater while the server is away.
        """
        settings, now = self._settings, self._clock()
        with self._store.read() as db:
            cursor = cursors.position(db, self._source)
        if cursor is None:
            cursor = now - (settings.lookback_hours or _LIVE_HOURS) * 3600 + settings.audit_overlap_seconds
        since = cursor - settings.audit_overlap_seconds
        with closing(connect(settings)) as client:
            fresh = (
                (name, math.inf if when is None else when, found)
                for when, found in Table(client, settings, self._parser).read(since)
                if (name := _name_of(found)) not in self._given
            )
            while page := list(islice(fresh, _PAGE)):
                for _, _, found in page:
                    if isinstance(found, Rejected):
                        self._on_reject(found)
                if rows := [found for _, _, found in page if isinstance(found, Row)]:
                    yield rows
                # A row from the future must not move the cursor past those that are still to come.
                cursor = max([cursor, *(when for _, when, _ in page if when <= now)])
                with self._store.write() as db:
                    cursors.move(db, self._source, cursor)
                # A second more, since bounds are rounded down.
                start = cursor - settings.audit_overlap_seconds - 1
                self._given = {name: when for name, when in self._given.items() if when >= start}
                self._given.update((name, when) for name, when, _ in page)


def _name_of(found: Row | Rejected) -> str:
    return (
        digest(found.agent, found.session_id, found.id) if isinstance(found, Row) else digest(found.place, found.text)
    )
