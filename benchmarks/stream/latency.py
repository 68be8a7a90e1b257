"""From a row's publication on Kafka to its verdict, at half of peak load; and how partitions share a hot cluster.

Ingest, the clusterer and the grader run on a broker and a database that this command starts. Peak load is the rate at
which they clear a backlog. The producer and the reader of verdicts share the machine with them.
"""

import argparse
import asyncio
import gc
import json
import signal
import statistics
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import islice
from zlib import crc32

from aiokafka import AIOKafkaConsumer

from benchmarks.stream.throughput import DEFAULTS, counts_of, publish
from benchmarks.stream.traffic import LOGS, logs_in, records_of, traffic
from rubricstream.events import Topic, decode
from rubricstream.store import Store
from tests.support.components import Broker, Postgres, Topics
from tests.support.components.progress import settle
from tests.support.components.workers import Fleet, read

LESSON = 20_000
HOT_SHARE = 0.9


async def arrivals(topics, count, start):
    """When the verdict of each of `count` rows came. `start` is awaited once the reader is in place."""
    came = []
    async with AIOKafkaConsumer(topics.prefix + "verdicts", bootstrap_servers=topics.address) as consumer:
        await consumer.seek_to_end()
        starting = asyncio.create_task(start())
        while len(came) < count:
            fetched = await consumer.getmany(timeout_ms=120_000)
            assert fetched, f"{count - len(came)} verdicts never came"
            now = time.monotonic()
            came += [(r.value, now) for records in fetched.values() for r in records if r.value.startswith(b'{"id"')]
        started = await starting
    return {json.loads(value)["id"]: at for value, at in came}, started


def learn(fleet, records):
    """Leaves rubrics, and no service that drafts."""
    drafting = [fleet.start(service) for service in ("synthesizer", "diagnoser")]
    fleet.wait_until_ready()
    asyncio.run(publish(fleet.topics, records))
    with closing(Store(fleet.settings["database"])) as store:
        settle(fleet, store)
        fleet.command("refresh")
        fleet.wait_until(lambda: any(fleet.folder.glob("rubrics/*.json")))
        settle(fleet, store)
    for worker in drafting:
        fleet.kill(worker)


def peak(topics, ingest, records):
    """Rows a second."""
    ingest.popen.send_signal(signal.SIGSTOP)
    asyncio.run(publish(topics, records))

    async def release():
        ingest.popen.send_signal(signal.SIGCONT)
        return time.monotonic()

    came, began = asyncio.run(arrivals(topics, counts_of(records).total(), release))
    return len(records) / (max(came.values()) - began)


def delays(topics, records, rate):
    """Counted from when each row was due, so that a producer which falls behind hides nothing."""
    came, began = asyncio.run(arrivals(topics, counts_of(records).total(), lambda: publish(topics, records, rate)))
    return [came[row["id"]] - began - place / rate for place, row in enumerate(records) if row.get("role") != "user"]


def heated(records):
    """Nine sessions in ten become those of one agent with one action."""
    for record in records:
        is_hot = crc32(record["session_id"].encode()) % 100 < 100 * HOT_SHARE
        yield record | {"agent": "hot", "action": "hot", "role": "agent"} if is_hot else record


def hot_shares(topics):
    """Of the hot agent's rows and of its verdicts, by partition."""
    rows, verdicts = Counter(), Counter()
    for record in read(topics, "rows"):
        chunks = decode(Topic.ROWS, record.value).chunks
        rows[record.partition] += sum(len(chunk.header.ids) for chunk in chunks if chunk.agent == "hot")
    verdicts.update(record.partition for record in read(topics, "verdicts") if b'"agent":"hot"' in record.value)
    return {"rows": rows, "verdicts": verdicts}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", default=LOGS, help="a folder of JSON Lines logs")
    parser.add_argument("--backlog", type=int, default=100_000, help="rows")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    # This process holds every row, and a search of them would stall the producer and the reader.
    gc.disable()
    originals = records_of(logs_in(options.logs))
    rows = traffic(originals, open_sessions=1000)
    with Broker() as broker, Postgres(fsync=True) as postgres, tempfile.TemporaryDirectory() as folder:
        topics = Topics(broker.address)
        with Fleet(topics, postgres.url, folder, hold_drafts=True, **DEFAULTS) as fleet:
            ingest, *_ = [fleet.start(service) for service in ("ingest", "clusterer", "grader")]
            learn(fleet, list(islice(traffic(originals, 1, seed=1), LESSON)))
            for _ in range(options.repeats):
                rate = peak(topics, ingest, list(islice(rows, options.backlog))) / 2
                found = delays(topics, list(islice(rows, int(rate * options.seconds))), rate)
                cuts = statistics.quantiles(found, n=100)
                figures = f"median {cuts[49]:.2f} s, p99 {cuts[98]:.2f} s, most {max(found):.2f} s"
                print(f"Peak {2 * rate:,.0f} rows a second. At half of that: {figures}", flush=True)
            peak(topics, ingest, list(islice(heated(traffic(originals, 1000, seed=2)), options.backlog)))
        for topic, counts in hot_shares(topics).items():
            shares = " ".join(f"{counts[number] / counts.total():.1%}" for number in range(DEFAULTS["partitions"]))
            print(f"A cluster with {HOT_SHARE:.0%} of the traffic, by partition of `{topic}`: {shares}")


if __name__ == "__main__":
    main()
