"""What each worker and PostgreSQL use under a steady load, once there are rubrics. No model is named."""

import argparse
import asyncio
import tempfile
import time
from contextlib import closing
from itertools import islice

import psutil
from sqlalchemy import text

from benchmarks.stream.throughput import cpu_seconds
from benchmarks.stream.traffic import traffic
from rubricstream.runtime.kafka.publishing import publisher
from rubricstream.runtime.kafka.worker import METRICS_PORTS
from rubricstream.settings import Settings
from rubricstream.store import Store
from rubricstream_cli import example
from tests.support.components import Broker, Postgres, Topics
from tests.support.components.progress import settle
from tests.support.components.workers import Fleet

SENDS_A_SECOND = 10


async def send(fleet, rows, rate):
    step = max(1, rate // SENDS_A_SECOND)
    async with publisher(Settings(**fleet.settings)) as audit:
        began = time.monotonic()
        for start in range(0, len(rows), step):
            await asyncio.sleep(began + start / rate - time.monotonic())
            await audit.publish(rows[start : start + step])


def stored_bytes(store):
    with store.read() as db:
        return db.scalar(text("SELECT pg_database_size(current_database())"))


def measure(fleet, postgres, store, options):
    originals = list(example.rows(600))
    for service in METRICS_PORTS:
        fleet.start(service)
    fleet.wait_until_ready()
    asyncio.run(send(fleet, originals, options.rate))
    settle(fleet, store)
    fleet.command("refresh")
    settle(fleet, store, 900)

    rows = list(islice(traffic(originals, open_sessions=1000), options.rate * options.seconds))
    pids = {worker.service: worker.popen.pid for worker in fleet.running} | {"PostgreSQL": postgres.process.pid}
    before, size, began = {part: cpu_seconds(pid) for part, pid in pids.items()}, stored_bytes(store), time.monotonic()
    asyncio.run(send(fleet, rows, options.rate))
    settle(fleet, store, 900)

    grader = next(worker for worker in fleet.running if worker.service == "grader")
    print(f"{len(rows)} rows in {time.monotonic() - began:.0f} s")
    print(f"{grader.metric('rubricstream_verdicts_total', verdict='pass'):.0f} verdicts were pass")
    print(f"The database grew by {(stored_bytes(store) - size) / len(rows):.0f} bytes a row")
    print("part         rows per CPU-second  resident MiB")
    for part, pid in pids.items():
        pace, resident = len(rows) / (cpu_seconds(pid) - before[part]), psutil.Process(pid).memory_info().rss / 2**20
        print(f"{part:12} {pace:19.0f}", "" if part == "PostgreSQL" else f"{resident:13.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=1000, help="rows a second")
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    settings = {"partitions": 6, "tick_seconds": 5, "takeover_seconds": 15, "hold_drafts": True, "port": 0}
    with (
        Broker() as broker,
        Postgres(fsync=True) as postgres,
        tempfile.TemporaryDirectory() as folder,
        closing(Store(postgres.url)) as store,
        Fleet(Topics(broker.address), postgres.url, folder, **settings) as fleet,
    ):
        measure(fleet, postgres, store, options)


if __name__ == "__main__":
    main()
