"""The embedded runtime: services in one process, with the store's outbox as their topics."""

from collections.abc import Iterable

from rubricstream.events import Topic
from rubricstream.runtime.commit import Driver
from rubricstream.runtime.service import Service
from rubricstream.store import Store, outbox

PARTITION = 0
_UNREAD = (Topic.RUBRICS, Topic.VERDICTS, Topic.REJECTED)
"""Users read these on Kafka. Here they find the same in the store, the rubric folder and reports."""
_BUNDLES_AT_ONCE = 32


class Embedded:
    def __init__(self, store: Store, services: Iterable[Service], *, live: bool = True) -> None:
        """A command that runs only some services is not `live`, and leaves waiting rows to a process that runs all."""
        self._store = store
        self._skipped = () if live else (Topic.ROWS,)
        self.drivers = {service.name: Driver(service, store, _UNREAD) for service in services}

    async def drain(self) -> None:
        """Run until no service has anything left to read."""
        while any([await self.step(driver) for driver in self.drivers.values()]):
            pass

    async def tick(self) -> None:
        for driver in self.drivers.values():
            await driver.tick([PARTITION])

    async def step(self, driver: Driver) -> bool:
        """Feed one service a batch of each of its topics, and say whether there was any."""
        fed = False
        for topic in driver.service.topics:
            if topic in self._skipped:
                continue
            start = driver.position(topic, PARTITION).offset
            with self._store.read() as db:
                bundles = outbox.of_topic(db, topic, start, _BUNDLES_AT_ONCE)
            if bundles:
                await driver.feed(topic, PARTITION, [(b.id, message.value) for b in bundles for message in b.messages])
                self._discard_read(topic)
                fed = True
        return fed

    def _discard_read(self, topic: Topic) -> None:
        readers = [driver for driver in self.drivers.values() if topic in driver.service.topics]
        slowest = min(driver.position(topic, PARTITION).offset for driver in readers)
        with self._store.write() as db:
            outbox.remove_before(db, topic, slowest)
