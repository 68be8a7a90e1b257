"""Rows per CPU-second from the `audit` topic to durable windows, for rubricstream and its peers.

Each system gets the same messages, one row each, on a broker and a database that this command starts. After a
warm-up it is frozen while they are published, so that it meets them as a backlog; with --rate they arrive live.
CPU time is that of its own processes, and for rubricstream PostgreSQL's too. Counts are checked against the input.
"""

import argparse
import asyncio
import json
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import islice
from pathlib import Path

import psutil
from aiokafka import AIOKafkaProducer

from benchmarks.stream.traffic import LOGS, logs_in, records_of, traffic
from rubricstream.settings import Settings
from rubricstream.store import Store, slices
from tests.support.components import Broker, Postgres, Topics, fresh_database
from tests.support.components.workers import Fleet

WARM_UP = 2000
SETTLE_SECONDS = 6
"""Longer than a peer's commit interval, so that its last rows are durable too."""
DEFAULTS = {name: Settings.model_fields[name].default for name in ("partitions", "tick_seconds")} | {
    "takeover_seconds": 900  # A frozen worker keeps its partitions.
}


class Ours:
    def __init__(self, fleet, postgres):
        self.workers = [fleet.start("ingest"), fleet.start("clusterer")]
        self.pids = {worker.service: worker.popen.pid for worker in self.workers} | {"postgres": postgres.process.pid}
        self._url = fleet.settings["database"]

    def has(self, records):
        return self.workers[1].metric("rubricstream_rows_stored_total") >= len(records)

    def counts(self):
        with closing(Store(self._url)) as store, store.read() as db:
            return {f"{agent}/{action}": rows for (agent, action), rows in slices.counts(db).items()}


class Peer:
    def __init__(self, fleet, name):
        self.workers = [fleet.start(name, (sys.executable, Path(__file__).with_name("peers.py")))]
        self.pids = {name: self.workers[0].popen.pid}
        self._progress = fleet.folder / "progress.json"

    def has(self, records):
        progress = json.loads(self._progress.read_text()) if self._progress.exists() else {"stored": 0}
        return progress["stored"] >= len(records) and sum(self.counts().values()) >= counts_of(records).total()

    def counts(self):
        return json.loads(self._progress.read_text())["clusters"]


def counts_of(records):
    return Counter(f"{record['agent']}/{record['action']}" for record in records if record.get("role") != "user")


def cpu_seconds(pid):
    """With the children that have ended, and those that still run."""
    process = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:4]) for each in [process, *process.children(recursive=True)])


async def publish(topics, records, rate=None):
    """Returns when the first was due."""
    messages = [(json.dumps(record).encode(), record["session_id"].encode()) for record in records]
    async with AIOKafkaProducer(bootstrap_servers=topics.address, linger_ms=5, max_batch_size=2**16) as producer:
        start = time.monotonic()
        for number, message in enumerate(messages):
            if rate and (early := start + number / rate - time.monotonic()) > 0:
                await asyncio.sleep(max(early, 0.005))
            await producer.send(topics.prefix + "audit", *message)
    return start


def measure(name, records, broker, postgres, options):
    """CPU-seconds by process."""
    topics = Topics(broker.address)
    with (
        fresh_database(postgres.url) as url,
        tempfile.TemporaryDirectory() as folder,
        Fleet(topics, url, folder, redact=options.redact, **DEFAULTS) as fleet,
    ):
        Path(folder, "first.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records[:WARM_UP]))
        fleet.command("publish", "first.jsonl")
        system = Ours(fleet, postgres) if name == "rubricstream" else Peer(fleet, name)
        fleet.wait_until(lambda: system.has(records[:WARM_UP]), 600)
        time.sleep(SETTLE_SECONDS)

        if not options.rate:
            system.workers[0].popen.send_signal(signal.SIGSTOP)
            asyncio.run(publish(topics, records[WARM_UP:]))
        pids = system.pids | {"broker": broker.process.pid}
        before = {part: cpu_seconds(pid) for part, pid in pids.items()}
        system.workers[0].popen.send_signal(signal.SIGCONT)
        if options.rate:
            asyncio.run(publish(topics, records[WARM_UP:], options.rate))
        fleet.wait_until(lambda: time.sleep(1) or system.has(records), 3600)
        time.sleep(SETTLE_SECONDS)
        spent = {part: cpu_seconds(pid) - before[part] for part, pid in pids.items()}
        assert system.counts() == counts_of(records), f"{name} counted wrongly"
    asyncio.run(topics.delete())
    return spent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", default=LOGS, help="a folder of JSON Lines logs")
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--open-sessions", type=int, default=1000)
    parser.add_argument("--rate", type=float, help="rows a second")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--redact", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--systems", nargs="+", default=["rubricstream", "quix", "faust"])
    options = parser.parse_args()
    if not (logs := logs_in(options.logs)):
        parser.error(f"{options.logs} holds no logs")

    records = list(islice(traffic(records_of(logs), options.open_sessions), WARM_UP + options.rows))
    print(f"{options.rows} rows of {statistics.mean(len(json.dumps(record)) for record in records):.0f} bytes")
    rates = {name: [] for name in options.systems}
    with Broker() as broker, Postgres(fsync=True) as postgres:
        for _ in range(options.repeats):
            for name in options.systems:
                spent = measure(name, records, broker, postgres, options)
                print(
                    f"{name}: CPU-seconds", ", ".join(f"{part} {each:.2f}" for part, each in spent.items()), flush=True
                )
                rates[name].append(options.rows / (sum(spent.values()) - spent["broker"]))
    first = statistics.median(rates[options.systems[0]])
    for name, found in rates.items():
        rate = statistics.median(found)
        spread = f"{min(found):,.0f} to {max(found):,.0f}"
        print(f"{name}: {rate:,.0f} rows per CPU-second ({spread}); {options.systems[0]} is {first / rate:.2f}x that")


if __name__ == "__main__":
    main()
