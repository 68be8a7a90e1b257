"""`rubricstream grade`."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

import click
import msgspec

from rubricstream.grading import RubricSet, grade_session
from rubricstream.rubrics.files import read_folder
from rubricstream.sessions import Session
from rubricstream.settings import Settings
from rubricstream.settings.inputs import INPUT_OPTIONS
from rubricstream.settings.models import MODEL_OPTIONS, Role
from rubricstream.verdicts import Verdict
from rubricstream_cli.findings import breaches_of, show_breaches, show_session
from rubricstream_cli.options import require_input, require_known, with_settings
from rubricstream_cli.rejects import RejectReport
from rubricstream_cli.scoreboard import Scoreboard, coverage, failure_rate
from rubricstream_cli.terminal import progress, say, say_cost, show_warnings, table
from rubricstream_grader.spool import whole_sessions
from rubricstream_ingest.files import read_rows
from rubricstream_ingest.packing import pack

_JUDGING_OPTIONS = [name for name in MODEL_OPTIONS if name not in {"synthesizer_model", "diagnoser_model"}]
NOT_WITHIN_LIMITS = 3


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, allow_dash=True))
@click.option("--rubrics", "folder", type=click.Path(path_type=Path), help="Folder of rubrics.  [default: rubrics]")
@click.option("--by", type=click.Choice(["row", "session"]), default="row", show_default=True, help="What to grade.")
@click.option("--json", "as_json", is_flag=True, help="Print a verdict a line, not a summary.")
@click.option("--item", "items", multiple=True, metavar="ID", help="List every breach of this item. Repeatable.")
@click.option("--session", "only", multiple=True, metavar="ID", help="Show this session in full. Repeatable.")
@click.option(
    "--max-failure-rate",
    type=click.FloatRange(0, 1),
    help=f"Exit with {NOT_WITHIN_LIMITS} if a larger share fails, or if too few rows could be measured.",
)
@click.option(
    "--min-coverage",
    type=click.FloatRange(0, 1),
    default=0.9,
    show_default=True,
    help="With --max-failure-rate: the share of rows that must be measured.",
)
@with_settings("state_dir", *INPUT_OPTIONS, *_JUDGING_OPTIONS)
def command(
    files: tuple[str, ...],
    folder: Path | None,
    by: str,
    as_json: bool,
    items: tuple[str, ...],
    only: tuple[str, ...],
    max_failure_rate: float | None,
    min_coverage: float,
    settings: Settings,
) -> None:
    """Grade audit logs against a folder of rubrics.

    Checks cost nothing. With a model, a share of the rows is also judged on the items that no check decides.
    """
    show_warnings()
    require_input(files, settings)
    rubrics = {rubric.cluster: rubric for rubric in read_folder(folder or settings.out)}
    require_known(items, {item.id for rubric in rubrics.values() for item in rubric.items}, "No rubric has an item")
    compiled, scores, encoder = RubricSet(rubrics.values()), Scoreboard(), msgspec.json.Encoder()
    summarises = not (as_json or items or only)
    asked_for: dict[tuple[str, str], Session] = {}

    def take(verdicts: list[Verdict]) -> None:
        if as_json and items:
            sys.stdout.buffer.write(encoder.encode_lines([each for each in verdicts if breaches_of(each, items)]))
        elif as_json:
            sys.stdout.buffer.write(encoder.encode_lines(verdicts[-1:] if by == "session" else verdicts[:-1]))
        elif items:
            show_breaches(verdicts, items)
        elif only:
            show_session(asked_for[verdicts[-1].agent, verdicts[-1].session_id], verdicts)
        if summarises or max_failure_rate is not None:
            scores.add(verdicts)

    with RejectReport() as report:
        batches = pack(read_rows(files, settings, report), 1, time.time())
        chunks = (chunk for batch in batches for chunk in batch.chunks if not only or chunk.session_id in only)
        sessions: Iterable[Session] = whole_sessions(chunks)
        if only:
            asked_for = {(session.agent, session.id): session for session in sessions}
            require_known(only, {session_id for _, session_id in asked_for}, "The log has no session")
            sessions = asked_for.values()
        elif summarises or not sys.stdout.isatty():
            sessions = progress(sessions, None, "sessions graded")
        if settings.model_for(Role.JUDGE):
            _grade_with_judge(sessions, compiled, settings, take)
        else:
            for session in sessions:
                of_rows, whole = grade_session(session, compiled)
                take([*of_rows, whole])
    if summarises:
        _show_clusters(scores, by)
        scores.show(rubrics)
    if max_failure_rate is not None:
        _hold_to_limits(scores, by, max_failure_rate, min_coverage)


def _hold_to_limits(scores: Scoreboard, by: str, max_failure_rate: float, min_coverage: float) -> None:
    """A renamed tool has no rubric, so its rows would slip past the rate alone."""
    rate, measured = failure_rate(scores.total(sessions=by == "session")), coverage(scores.total(sessions=False))
    is_within = rate is not None and rate <= max_failure_rate and measured >= min_coverage
    found = (
        "nothing could be measured" if rate is None else f"{rate:.1%} of {by}s fail (at most {max_failure_rate:.1%})"
    )
    covered = f"{measured:.1%} of rows were measured (--min-coverage is {min_coverage:.0%})"
    say(f"{'Within' if is_within else 'Not within'} the limits: {found}; {covered}.", err=True)
    if not is_within:
        sys.exit(NOT_WITHIN_LIMITS)


def _grade_with_judge(
    sessions: Iterable[Session], rubrics: RubricSet, settings: Settings, take: Callable[[list[Verdict]], None]
) -> None:
    # Only a judge needs the store, for the ledger and the reply cache.
    from rubricstream.llm import Gateway
    from rubricstream.store import Store
    from rubricstream.store.keys import check_key
    from rubricstream_grader.offline import grade_with_judge

    async def judge(gateway: Gateway) -> None:
        async for verdicts in grade_with_judge(sessions, rubrics, gateway):
            take(verdicts)

    with closing(Store.open(settings)) as store:
        gateway = Gateway(settings, store, per="run", roles=[Role.JUDGE])
        gateway.check()
        check_key(store, settings)
        asyncio.run(judge(gateway))
        say_cost(gateway.spent(), settings.max_spend)


def _show_clusters(scores: Scoreboard, by: str) -> None:
    lines = [
        [str(cluster), *(f"{outcomes[outcome]:,}" for outcome in ("pass", "fail", "unmeasured"))]
        for cluster, outcomes in scores.by_cluster.items()
        if (cluster.action is None) == (by == "session")
    ]
    table(["Rubric", "Pass", "Fail", "Unmeasured"], lines, numeric=[1, 2, 3])
    say()
