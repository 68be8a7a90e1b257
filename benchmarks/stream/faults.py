"""Streams real rows through every service while things break, and checks that nothing is lost, doubled or changed.

It starts a broker and a database of its own. The model is a scripted server: it shows plumbing, not judgement.
"""

import argparse
import sys
import tempfile
import time
from itertools import islice

from benchmarks.stream.traffic import LOGS, logs_in, records_of, traffic
from tests.support.components import Broker, Postgres
from tests.support.components.turmoil import Turmoil


def coverage(verdicts):
    return sum(outcomes != {"unmeasured"} for outcomes in verdicts.values()) / len(verdicts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", default=LOGS, help="a folder of JSON Lines logs")
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--kills", type=int, default=24)
    parser.add_argument("--max-spend", type=float, default=0.5)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not (logs := logs_in(options.logs)):
        parser.error(f"{options.logs} holds no logs")

    originals = records_of(logs)
    lesson = list(islice(traffic(originals, open_sessions=1, seed=-1 - options.seed), 6000))
    records = list(islice(traffic(originals, open_sessions=1000, seed=options.seed + 1000), options.rows))
    began = time.monotonic()
    with Broker() as broker, Postgres(fsync=True) as postgres, tempfile.TemporaryDirectory() as folder:
        turmoil = Turmoil(broker, postgres, folder, options.seed, max_spend=options.max_spend, partitions=6)
        outcome = turmoil.run(lesson, records, options.kills)

    (counts, true_counts), (verdicts, true_verdicts) = outcome.counts, outcome.verdicts
    differing = sum(verdicts.get(row) != outcomes for row, outcomes in true_verdicts.items())
    checks = {
        f"{len(counts)} clusters count {sum(counts.values())} of {sum(true_counts.values())} rows": counts
        == true_counts,
        f"{len(verdicts)} of {len(true_verdicts)} agent rows have a verdict": verdicts.keys() == true_verdicts.keys(),
        f"{differing} verdicts differ from `rubricstream grade`": not differing,
        f"coverage is {coverage(verdicts):.3%}, undisturbed {coverage(true_verdicts):.3%}": (
            coverage(verdicts) == coverage(true_verdicts)
        ),
        f"{outcome.rejected} messages were rejected": not outcome.rejected,
        f"${outcome.billed:.4f} billed and ${outcome.booked:.4f} booked, of ${options.max_spend}": (
            outcome.billed <= outcome.booked + 1e-9 <= options.max_spend + 1e-9
        ),
    }
    print(f"{options.rows} rows in {time.monotonic() - began:.0f} s, with {dict(sorted(outcome.disturbances.items()))}")
    print(f"{outcome.repeated_verdicts} verdicts were sent twice; {outcome.judged} rows were judged")
    print(f"Model calls: {dict(outcome.model_calls)}")
    for claim, holds in checks.items():
        print("ok    " if holds else "FAILED", claim)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
