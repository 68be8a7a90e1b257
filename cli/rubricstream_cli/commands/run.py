"""`rubricstream run`."""

import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from rubricstream.rubrics.model import Cluster
from rubricstream.settings import Settings
from rubricstream.settings.inputs import INPUT_OPTIONS
from rubricstream.settings.models import MODEL_OPTIONS
from rubricstream.store import Store, versions
from rubricstream.store.keys import check_key
from rubricstream_cli.batch import Batch, LabelMatches
from rubricstream_cli.options import require_input, with_settings
from rubricstream_cli.rejects import RejectReport
from rubricstream_cli.scoreboard import Scoreboard
from rubricstream_cli.standing import show_standing
from rubricstream_cli.state import owned_store
from rubricstream_cli.terminal import counted, progress, say, show_warnings, table
from rubricstream_cli.wiring import DRAFTING_ROLES
from rubricstream_clusterer.selection import Selection
from rubricstream_ingest.files import read_labels, read_rows

_NAMED = 40


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, allow_dash=True))
@click.option(
    "--labels",
    "label_files",
    multiple=True,
    type=click.Path(exists=True),
    help="Learn from these pass and fail labels.",
)
@click.option("--label-budget", type=click.IntRange(0), help="Reveal the labels of only this many sessions.")
@click.option("--dry-run", is_flag=True, help="Show the clusters and the most it could cost. Call and write nothing.")
@with_settings(
    "out",
    "lookback_hours",
    "min_samples",
    "max_clusters",
    "manual_approval",
    "state_dir",
    *INPUT_OPTIONS,
    *MODEL_OPTIONS,
)
def command(
    files: tuple[str, ...], label_files: tuple[str, ...], label_budget: int | None, dry_run: bool, settings: Settings
) -> None:
    """Write a rubric for each (agent, action) in audit logs, then grade the logs with them.

    With no model named, rubrics hold mined checks, and nothing leaves this machine.
    """
    show_warnings()
    require_input(files, settings)
    if label_budget is not None and not label_files:
        raise click.UsageError("--label-budget needs --labels.")
    if dry_run:
        _rehearse(files, settings)
        return
    began = time.time()
    with owned_store(settings) as store:
        batch = Batch(settings, store)
        batch.gateway.check()
        check_key(store, settings)
        selection = _read(batch, files, settings, RejectReport(settings.state_dir / "rejected.jsonl"))
        found = _read_labels(batch, label_files, settings)
        batch.drain()
        revealed = batch.learn(found, label_budget)
        if label_budget is not None:
            say(f"Revealed the labels of {counted(revealed, 'session')}.")
        rubrics = batch.publish()
        scores = Scoreboard()
        for verdicts in progress(batch.grade(rubrics.values()), batch.sessions, "sessions"):
            scores.add(verdicts)
        batch.prune()
        with store.read() as db:
            heads = versions.all_heads(db)
            decisions = {decision.cluster: decision for decision in versions.decided(db) if decision.at >= began}
        written = [cluster for cluster in selection.chosen if cluster in rubrics]
        say(f"{counted(len(written), 'rubric')} in {settings.out}{'.' if written else ', as no cluster has enough.'}")
        if selection.chosen:
            say()
            show_standing({c: heads[c] for c in selection.chosen if c in heads}, decisions, scores, since=began)
        _name_skipped(selection, settings)
        say()
        scores.show(rubrics)
        say()
        if any(map(settings.model_for, DRAFTING_ROLES)):
            say(f"Model calls cost ${batch.gateway.spent():.4f} of at most ${settings.max_spend:g}.")
        if written:
            say("Next: `rubricstream rubrics show AGENT ACTION`, or `rubricstream grade NEW_LOG`.")


def _read(batch: Batch, files: Sequence[str], settings: Settings, report: RejectReport) -> Selection:
    with report:
        batch.store_rows(read_rows(files, settings, report))
    say(f"Read {counted(batch.rows, 'row')} in {counted(batch.sessions, 'session')}.")
    return batch.plan()


def _read_labels(batch: Batch, files: Sequence[str], settings: Settings) -> LabelMatches:
    with RejectReport() as report:
        found = batch.match_labels(read_labels(files, settings, report) if files else ())
    if files:
        say(f"Read {counted(len(found.labels), 'label')}.")
    for left, why in (
        (found.unmatched, "match no session or row"),
        (found.ambiguous, "name a row id of several sessions"),
    ):
        if left:
            names = ", ".join(label.id or label.session_id or "" for label in left[:3])
            say(f"Of these, {len(left):,} {why}, such as {names}.")
    return found


def _rehearse(files: Sequence[str], settings: Settings) -> None:
    with TemporaryDirectory() as scratch, closing(Store(f"sqlite:///{Path(scratch) / 'dry-run.sqlite'}")) as store:
        batch = Batch(settings, store)
        selection = _read(batch, files, settings, RejectReport())
        has_model = any(map(settings.model_for, DRAFTING_ROLES))

        def source(cluster: Cluster) -> str:
            return "checks and the model" if has_model and cluster in selection.with_model else "checks"

        say()
        table(
            ["Rubric", "Rows", "From"], ([str(c), f"{selection.rows[c]:,}", source(c)] for c in selection.chosen), [1]
        )
        _name_skipped(selection, settings)
        say()
        cost = f"The most it could cost is ${batch.most_cost(selection):.4f}" if has_model else "It would cost nothing"
        say(f"{cost}. Nothing was called or written.")


def _name_skipped(selection: Selection, settings: Settings) -> None:
    for clusters, why in (
        (selection.beyond_limit, f"beyond the busiest {settings.max_clusters or settings.cluster_limit}"),
        (selection.too_small, f"fewer than {settings.min_samples} rows"),
    ):
        if clusters:
            names = ", ".join(f"{cluster} ({selection.rows[cluster]:,})" for cluster in clusters[:_NAMED])
            say(f"Skipped, {why}: {names}{f' and {len(clusters) - _NAMED:,} more' if len(clusters) > _NAMED else ''}.")
