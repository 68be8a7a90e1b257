"""Sends a steady load to `rubricstream serve`, and prints its resident memory over time.

The rows are the example agent's, in ever new sessions. Half of the sessions never say that they have ended.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from itertools import count, islice
from statistics import linear_regression

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from rubricstream.rows import iso_time
from rubricstream_cli import example
from tests.support.serving import Served, until

MIB = 2**20


def rows(new_actions):
    numbers = count()
    for number, episode in enumerate(example.episodes(sys.maxsize)):
        if number % 2:
            del episode.rows[-1]["session_end"]
        for row in episode.rows:
            row["created_at"] = iso_time(time.time())
            yield row | {"action": f"action_{next(numbers)}"} if new_actions else row


def samples(served):
    families = text_string_to_metric_families(served.http.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def total(found, name):
    return int(sum(sample.value for sample in found if sample.name == f"rubricstream_{name}"))


def soak(served, options):
    """Gives the resident MiB by minute."""
    process, source, resident = psutil.Process(served.process.pid), rows(options.new_actions), {}
    print("minute    sent  stored  lag  series  CPU s  resident MiB")
    began = time.monotonic()
    for second in range(1, options.minutes * 60 + 1):
        served.http.post("/v1/rows", json=list(islice(source, options.rate))).raise_for_status()
        time.sleep(max(0, began + second - time.monotonic()))
        if second % 60 == 0:
            found, minute = samples(served), (time.monotonic() - began) / 60
            resident[minute] = process.memory_info().rss / MIB
            print(
                f"{minute:6.1f} {second * options.rate:7} {total(found, 'rows_stored_total'):7}"
                f" {total(found, 'consumer_lag_messages'):4} {len(found):7}"
                f" {sum(process.cpu_times()[:2]):6.0f} {resident[minute]:13.1f}",
                flush=True,
            )
    until(lambda: total(samples(served), "rows_stored_total") == options.minutes * 60 * options.rate)
    return resident


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--rate", type=int, default=100, help="rows a second")
    parser.add_argument("--idle-minutes", type=float, default=0.5, help="short, so that sessions end during the run")
    parser.add_argument("--new-actions", action="store_true", help="every row names a new action")
    options = parser.parse_args()
    if options.minutes < 4:
        parser.error("a trend needs 4 minutes or more")

    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        Served(session_idle_minutes=options.idle_minutes, tick_seconds=5) as served,
    ):
        # On a busy machine, a request can meet the server's closing of an idle connection.
        served.http.headers["Connection"] = "close"
        try:
            resident = soak(served, options)
        except httpx.HTTPError as error:
            sys.exit(f"{error!r}. The server's exit status is {served.process.poll()}.\n{served.log.read_text()}")
    late = list(resident)[len(resident) // 2 :]
    slope = linear_regression(late, [resident[minute] for minute in late]).slope
    print(f"Every row was stored. Over the second half, resident memory moved by {slope:+.2f} MiB a minute.")


if __name__ == "__main__":
    main()
