"""What the API and the pages need of the runtime under them."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from rubricstream.events import Event
from rubricstream.runtime.health import Health
from rubricstream.runtime.service import Clock
from rubricstream.settings import Settings
from rubricstream.store import Store, outbox


@dataclass(frozen=True)
class Backend:
    settings: Settings
    store: Store
    clock: Clock = time.time
    health: Health = field(default_factory=Health)
    partitions: Callable[[], int] = lambda: 1
    """Of the `rows` topic."""

    def send(self, events: Iterable[Event]) -> None:
        """Durable once this returns. The services take the events from the outbox, or from Kafka after a relay."""
        with self.store.write() as db:
            outbox.send(db, events)
