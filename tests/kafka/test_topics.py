import asyncio
import json

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from prometheus_client import REGISTRY

from rubricstream.events import Topic, decode, encode
from rubricstream.store import offsets, slices
from rubricstream_clusterer.service import Clusterer
from rubricstream_ingest.service import Ingest
from tests.support.components.recorder import Recorder, jobs
from tests.support.components.workers import read, send

READERS = ["stream", "slow"]


def administer(topics, action):
    async def run():
        async with topics.admin() as admin:
            return await action(admin)

    return asyncio.run(run())


def make(topics, topic, partitions):
    def attempt():
        wanted = NewTopic(topics.prefix + topic, partitions, 1)
        administer(topics, lambda admin: admin.create_topics([wanted]))
        return asyncio.run(topics.partitions(topic))

    while not attempt():
        pass


def send_jobs(topics, *ids):
    send(topics, "jobs", [encode(job).value for job in jobs(*ids)], partition=0)


def rows(count, **fields):
    return [json.dumps({"agent": "support", "action": "look", **fields}).encode()] * count


def test_worker_on_an_empty_broker_makes_every_topic_and_compacts_rubrics(replica, kafka):
    worker = replica("slow")
    worker.start(Recorder(worker.store))
    worker.until_ready()

    def policy(topic):
        resource = ConfigResource(ConfigResourceType.TOPIC, kafka.prefix + topic, {"cleanup.policy": None})
        return administer(kafka, lambda admin: admin.describe_configs([resource]))[0].resources[0][4][0][1]

    assert {topic: policy(topic) for topic in Topic} == dict.fromkeys(Topic, "delete") | {"rubrics": "compact"}


def test_ingest_with_a_rows_topic_of_another_size_follows_that_size(replica, kafka):
    make(kafka, "rows", 5)
    worker = replica(partitions=2)
    worker.start(intake=Ingest(worker.settings))
    worker.until_ready()
    send(kafka, "audit", rows(100))

    def places():
        batches = [(record.partition, decode(Topic.ROWS, record.value)) for record in read(kafka, "rows")]
        return [(found, batch.partition, chunk.key % 5) for found, batch in batches for chunk in batch.chunks]

    worker.until(lambda: len(places()) == 100)
    assert set(places()) == {(number, number, number) for number in range(5)}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("is_running", [True, False])
def test_topic_made_again_and_filled_past_the_stored_offset_is_read_from_its_start(replica, kafka, reader, is_running):
    worker = replica(reader)
    service = Recorder(worker.store)
    worker.start(service)
    worker.until_ready()
    send_jobs(kafka, *"ab")
    worker.until(lambda: service.noted() == [*"ab"])

    if not is_running:
        worker.stop()
    asyncio.run(kafka.delete("jobs"))
    make(kafka, "jobs", 2)
    send_jobs(kafka, *"cdef")
    if not is_running:
        worker.start(service)

    worker.until(lambda: "f" in service.noted())
    assert service.noted() == [*"abcdef"]


def test_audit_made_again_after_a_row_dated_2099_keeps_the_window_and_counts_new_rows_without_ids(replica, kafka):
    worker = replica(partitions=1, hold_drafts=True)
    worker.start(Clusterer(worker.settings, worker.store), intake=Ingest(worker.settings))
    worker.until_ready()
    today = {"session_id": "s", "created_at": "2026-12-01T09:00:00Z"}
    send(kafka, "audit", rows(30, **today) + rows(1, session_id="s", created_at="2099-01-01T00:00:00Z"))
    worker.until(lambda: worker.query(slices.counts) == {("support", "look"): 31})

    asyncio.run(kafka.delete("audit"))
    make(kafka, "audit", 1)
    send(kafka, "audit", rows(40, **today))

    worker.until(lambda: worker.query(slices.counts)["support", "look"] >= 71)
    assert sorted(worker.query(slices.rows_by_hour, "support").values()) == [1, 70]


@pytest.mark.parametrize("reader", READERS)
def test_group_offset_past_the_stored_one_loses_nothing(replica, kafka, reader):
    make(kafka, "jobs", 1)
    send_jobs(kafka, *"abc")

    async def skip_ahead():
        async with AIOKafkaConsumer(bootstrap_servers=kafka.address, group_id=kafka.prefix + "recorder") as consumer:
            consumer.assign([TopicPartition(kafka.prefix + "jobs", 0)])
            await consumer.commit(dict.fromkeys(consumer.assignment(), 2))

    asyncio.run(skip_ahead())
    worker = replica(reader)
    worker.start(service := Recorder(worker.store))

    worker.until(lambda: "c" in service.noted())
    assert service.noted() == [*"abc"]


def test_messages_that_expired_unread_are_counted_and_the_rest_are_read(replica, kafka):
    worker = replica()
    worker.start(service := Recorder(worker.store))
    worker.until_ready()
    send_jobs(kafka, "a")
    worker.until(service.noted)
    worker.stop()
    send_jobs(kafka, *"bcd")
    doomed = {TopicPartition(kafka.prefix + "jobs", 0): RecordsToDelete(before_offset=3)}
    administer(kafka, lambda admin: admin.delete_records(doomed))

    worker.start(service)

    worker.until(lambda: service.noted() == [*"ad"])
    assert REGISTRY.get_sample_value("rubricstream_messages_expired_total", {"service": "recorder"}) >= 2


def test_partition_that_lost_its_end_has_its_new_messages_read(replica, kafka):
    worker = replica("slow")
    worker.start(service := Recorder(worker.store))
    worker.until_ready()
    send_jobs(kafka, "a")
    worker.until(service.noted)
    worker.stop()
    with worker.store.write() as db:
        stored = offsets.position(db, "recorder", Topic.JOBS, 0)
        offsets.move(db, "recorder", Topic.JOBS, 0, stored, stored._replace(offset=50))

    worker.start(service)
    worker.until_ready()
    send_jobs(kafka, "b")

    worker.until(lambda: "b" in service.noted())
