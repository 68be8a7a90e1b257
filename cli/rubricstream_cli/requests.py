"""Hands a person's request to the services, wherever they run."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from rubricstream.errors import TryLater
from rubricstream.events import Command, Refresh
from rubricstream.llm import Gateway
from rubricstream.runtime.embedded import Embedded
from rubricstream.settings import Settings
from rubricstream.store import Store, outbox, versions
from rubricstream.store.versions import Decision
from rubricstream_cli.state import InUse, owned_store
from rubricstream_cli.wiring import DRAFTING, DRAFTING_ROLES, build_service

_PATIENCE = 60


def deliver(settings: Settings, store: Store, requests: Sequence[Command | Refresh]) -> bool:
    """Do the work here if no other process runs the services, and say whether that was so."""
    gateway = Gateway(settings, store, per="run", roles=DRAFTING_ROLES)
    gateway.check()
    with store.write() as db:
        outbox.send(db, requests)
    with suppress(InUse), owned_store(settings):
        services = [build_service(name, settings, store, gateway) for name in ("clusterer", *DRAFTING)]
        asyncio.run(Embedded(store, services, live=False).drain())
        return True
    return False


def decisions_on(settings: Settings, store: Store, commands: Sequence[Command]) -> list[Decision]:
    deliver(settings, store, commands)
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with store.read() as db:
            found = [decision for command in commands for decision in versions.decided(db, id=command.id)]
        if len(found) == len(commands):
            return found
        time.sleep(0.1)
    raise TryLater(
        f"The diagnoser has not answered in {_PATIENCE} s. The request stays queued: is the diagnoser running?"
    )
