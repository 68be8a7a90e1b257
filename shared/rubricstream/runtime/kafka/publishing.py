"""Sends rows to the `audit` topic, as an agent would: one row a message, keyed by its session."""

from collections.abc import Iterable, Iterator
from contextlib import aclosing

import msgspec

from rubricstream.events import Message, Topic
from rubricstream.rows import Row
from rubricstream.runtime.kafka.cluster import connect
from rubricstream.runtime.kafka.connection import BrokerAway
from rubricstream.runtime.kafka.sender import Sender
from rubricstream.settings import Settings

GROUP_BYTES = 4 * 2**20


async def publish(rows: Iterable[Row], settings: Settings) -> int:
    """The number of rows that the broker now has."""
    sent = 0
    async with connect(settings, (Topic.AUDIT, Topic.REJECTED)) as cluster, aclosing(Sender(cluster)) as sender:
        for group in _groups(rows):
            try:
                await sender.send(group)
            except BrokerAway as error:
                raise BrokerAway(f"{error}. {sent} rows were sent. Publish again: repeats are dropped.") from None
            sent += len(group)
    return sent


def _groups(rows: Iterable[Row]) -> Iterator[list[Message]]:
    group: list[Message] = []
    size = 0
    for row in rows:
        group.append(Message(Topic.AUDIT, row.session_id.encode(), msgspec.json.encode(row.as_record())))
        size += len(group[-1].value)
        if size >= GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
