"""Messages that are fetched and not yet committed."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from rubricstream.runtime.kafka.cluster import Partition

MOST_BYTES = 16 * 2**20
MOST_MESSAGES = 2000
BATCH_BYTES = 2 * 2**20
LONGEST_PAUSE_SECONDS = 30


class Delivery(NamedTuple):
    offset: int
    value: bytes
    acknowledge: Callable[[], object] | None = None


class Inbox:
    """Partitions take turns, and one that must wait holds up no other."""

    def __init__(self) -> None:
        self._queues: dict[Partition, deque[Delivery]] = {}
        self._pauses: dict[Partition, tuple[float, float]] = {}
        self._bytes = 0
        self._filled = asyncio.Event()
        self._drained = asyncio.Event()

    def put(self, partition: Partition, delivery: Delivery) -> None:
        self._queues.setdefault(partition, deque()).append(delivery)
        self._bytes += len(delivery.value)
        self.wake()

    def holds(self, partition: Partition) -> bool:
        return partition in self._queues

    def next_batch(self, most: int) -> tuple[Partition, list[Delivery]] | None:
        """Messages with consecutive offsets. They stay here until `done`."""
        now = time.monotonic()
        for partition, queue in self._queues.items():
            if self._pauses.get(partition, (0, 0))[0] <= now:
                batch, size = [queue[0]], len(queue[0].value)
                for delivery in islice(queue, 1, most):
                    size += len(delivery.value)
                    if delivery.offset != batch[-1].offset + 1 or size > BATCH_BYTES:
                        break
                    batch.append(delivery)
                return partition, batch
        return None

    def done(self, partition: Partition, batch: Sequence[Delivery]) -> None:
        self._pauses.pop(partition, None)
        queue = self._queues.pop(partition, deque())
        # After a rebalance the queue is a new one, and these messages are no longer in it.
        for delivery in batch:
            if queue and queue[0] is delivery:
                self._bytes -= len(queue.popleft().value)
                if delivery.acknowledge:
                    delivery.acknowledge()
        if queue:
            self._queues[partition] = queue
        self._drained.set()

    def pause(self, partition: Partition) -> None:
        """Twice as long each time in a row."""
        seconds = min(2 * self._pauses.get(partition, (0, 0.25))[1], LONGEST_PAUSE_SECONDS)
        self._pauses[partition] = (time.monotonic() + seconds, seconds)

    def clear(self) -> None:
        self._queues.clear()
        self._pauses.clear()
        self._bytes = 0
        self._drained.set()

    def wake(self) -> None:
        self._filled.set()

    async def wait_for_messages(self, seconds: float) -> None:
        """Returns early when a pause ends, or on `wake`."""
        now = time.monotonic()
        pauses = [until - now for partition, (until, _) in self._pauses.items() if self.holds(partition)]
        self._filled.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._filled.wait(), min([seconds, *pauses]))

    async def wait_for_room(self) -> None:
        while self._bytes > MOST_BYTES or sum(map(len, self._queues.values())) > MOST_MESSAGES:
            self._drained.clear()
            await self._drained.wait()
