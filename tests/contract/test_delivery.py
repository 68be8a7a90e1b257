"""What every runtime promises a service."""

import asyncio

from rubricstream.errors import TryLater
from rubricstream.events import Command, Message, Topic
from rubricstream.runtime.service import Effects
from tests.support.components.recorder import Recorder, jobs


class Forwarder(Recorder):
    async def handle(self, events, origin):
        effects = await super().handle(events, origin)
        effects.events = [Command(id=job.id, verb="pin", agent=job.agent, action=None, by="test") for job in events]
        return effects


class Receiver(Recorder):
    name = "receiver"
    topics = (Topic.DRAFTS,)


def test_events_across_a_restart_take_effect_once_and_in_order(runtime):
    ids = [str(number) for number in range(60)]
    first, second = Forwarder(runtime.store), Receiver(runtime.store)
    runtime.send(*jobs(*ids[:40]))
    runtime.start(first, second)
    runtime.until(second.noted)
    runtime.stop()

    runtime.send(*jobs(*ids[40:]))
    runtime.start(Forwarder(runtime.store), Receiver(runtime.store))
    runtime.until(lambda: ids[-1] in second.noted())

    assert first.noted() == second.noted() == ids


def test_commit_that_fails_leaves_no_write_and_no_event_and_is_tried_again(runtime):
    class Unlucky(Forwarder):
        attempts = 0
        has_stale_memory = False

        async def handle(self, events, origin):
            assert not self.has_stale_memory
            self.attempts += 1
            if self.attempts == 1:
                raise TryLater("not yet")
            effects = await super().handle(events, origin)
            if self.attempts == 2:
                effects.writes.append(self.fail)
            return effects

        def fail(self, db):
            self.has_stale_memory = True
            raise TryLater("the store went away")

        def forget(self):
            self.has_stale_memory = False

    first, second = Unlucky(runtime.store), Receiver(runtime.store)
    runtime.send(*jobs("a", "b"))
    runtime.start(first, second)
    runtime.until(lambda: "b" in second.noted())

    assert first.attempts >= 3
    assert first.noted() == second.noted() == ["a", "b"]


def test_message_that_is_no_event_holds_up_no_other(runtime):
    service = Recorder(runtime.store)
    runtime.send(*jobs("before"))
    runtime.send_messages(Message(Topic.JOBS, b"support", b"\xff{"), Message(Topic.JOBS, b"support", b""))
    runtime.send(*jobs("after"))
    runtime.start(service)
    runtime.until(lambda: "after" in service.noted())

    assert service.noted() == ["before", "after"]


def test_ticks_commit_their_effects_and_never_overlap_a_batch(runtime):
    class Timed(Recorder):
        calls = most_at_once = 0

        async def dawdle(self):
            self.calls += 1
            self.most_at_once = max(self.most_at_once, self.calls)
            await asyncio.sleep(0.15)
            self.calls -= 1

        async def handle(self, events, origin):
            await self.dawdle()
            return await super().handle(events, origin)

        async def tick(self, partitions):
            await self.dawdle()
            return Effects(events=jobs("from a tick") if 0 in partitions else [])

    service = Timed(runtime.store)
    runtime.send(*(job for agent in "abcdef" for job in jobs(agent, agent=agent)))
    runtime.start(service)
    runtime.until(lambda: set(service.noted()) == {*"abcdef", "from a tick"})

    assert service.most_at_once == 1
