"""False alarms and planted regressions on the shared logs, with no labels and no model.

    python -m benchmarks.regressions [LOG...]

For each fold, `rubricstream run` learns from the other four and `rubricstream grade` grades it.
Needs the `benchmarks` extra.
"""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from genson import SchemaBuilder
from jsonschema import Draft202012Validator

from benchmarks.logs import FOLDS, NAMES, Run, load_runs, split, write_lines
from benchmarks.regressions_planted import KINDS, Record, erred, is_call, parsed, plant

PER_KIND = 60
# The ids of the items that read the response.
AFTERWARDS = ("no-error", "response-")

Figures = dict[str, list[bool]]


def rubricstream(folder: Path, *arguments: str) -> str:
    command = [sys.executable, "-m", "rubricstream_cli", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def learn_and_grade(train: list[Record], test: list[Record]) -> tuple[dict[str, dict], dict[str, dict]]:
    """The verdicts of the test rows and of the test sessions, by id."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_lines(folder / "train.jsonl", train)
        write_lines(folder / "test.jsonl", test)
        rubricstream(folder, "run", "train.jsonl")
        rows, sessions = (
            map(json.loads, rubricstream(folder, "grade", "test.jsonl", "--json", "--by", by).splitlines())
            for by in ("row", "session")
        )
        return {each["id"]: each for each in rows}, {each["session_id"]: each for each in sessions}


class Schemas:
    """The baseline: a JSON Schema per action, inferred by genson from the rows that did not err."""

    def __init__(self, runs: list[Run]) -> None:
        builders: dict[str, SchemaBuilder] = defaultdict(SchemaBuilder)
        for run in runs:
            for record in run.records:
                if not erred(record):
                    builders[record["action"]].add_object(self._part(record))
        self._validators = {action: Draft202012Validator(each.to_schema()) for action, each in builders.items()}

    @staticmethod
    def _part(record: Record) -> Record:
        return {"arguments": record.get("arguments"), "response": parsed(record.get("response"))}

    def fails(self, record: Record) -> bool:
        return record["action"] in self._validators and not self._validators[record["action"]].is_valid(
            self._part(record)
        )


def measure_fold(runs: list[Run], fold: int, ours: Figures, genson: Figures) -> None:
    train, test = split(runs, fold)
    planted = list(plant(train, test, PER_KIND, seed=fold))
    records = [record for run in test for record in run.records] + [each for _, own in planted for each in own]
    rows, sessions = learn_and_grade([record for run in train for record in run.records], records)
    schemas = Schemas(train)
    for run in test:
        graded = [record for record in run.records if record.get("role") != "user"]
        ours["rows measured"] += [rows[record["id"]]["verdict"] != "unmeasured" for record in graded]
        for record in filter(is_call, graded):
            # On a call that erred, checks of the response are idle: any other breach rests on arguments and history.
            name = "calls that erred, foreseen" if erred(record) else "other calls, flagged likewise"
            early = [each for each in rows[record["id"]]["failed"] if not each["item"].startswith(AFTERWARDS)]
            ours[name].append(bool(early))
        if not run.failed:
            good = [record for record in graded if not erred(record)]
            alarms = [rows[record["id"]]["verdict"] == "fail" for record in good]
            ours["false alarms, rows"] += alarms
            ours["false alarms, sessions"].append(sessions[run.id]["verdict"] == "fail")
            theirs = [schemas.fails(record) for record in good]
            genson["false alarms, rows"] += theirs
            genson["false alarms, sessions"].append(any(theirs))
    for kind, own in planted:
        for name in (kind, "all planted"):
            ours[name].append(rows[own[-1]["id"]]["verdict"] == "fail")
            genson[name].append(schemas.fails(own[-1]))


LINES = (
    "false alarms, rows",
    "false alarms, sessions",
    "rows measured",
    "all planted",
    *KINDS,
    "calls that erred, foreseen",
    "other calls, flagged likewise",
)


def share(hits: list[bool]) -> str:
    return f"{sum(hits) / len(hits):.1%}" if hits else ""


def main(names: list[str]) -> None:
    cells: dict[str, list[str]] = defaultdict(list)
    for name in names:
        runs, ours, genson = load_runs(name), defaultdict(list), defaultdict(list)
        for fold in FOLDS:
            print(f"{name}, fold {fold}", file=sys.stderr)
            measure_fold(runs, fold, ours, genson)
        for line in LINES:
            cells[line] += [
                f"{share(ours[line])} of {len(ours[line]):,}" if ours[line] else "no site",
                share(genson[line]),
            ]
    print("| |", " | ".join(f"{name} | genson" for name in names), "|")
    print("|---" * (2 * len(names) + 1) + "|")
    for line in LINES:
        print(f"| {line} |", " | ".join(cells[line]), "|")


if __name__ == "__main__":
    main(sys.argv[1:] or list(NAMES))
