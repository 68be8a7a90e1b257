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
from rubricstream_cli.options import require_input, with_settings
from rubricstream_cli.rejects import RejectReport
from rubricstream_cli.scoreboard import Scoreboard, failure_rate
from rubricstream_cli.terminal import progress, say, show_warnings, table
from rubricstream_grader.spool import whole_sessions
from rubricstream_ingest.files import read_rows
from rubricstream_ingest.packing import pack

_JUDGING_OPTIONS = [name for name in MODEL_OPTIONS if name not in {"synthesizer_model", "diagnoser_model"}]
TOO_MANY_FAILURES = 3


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, allow_dash=True))
@click.option("--rubrics", "folder", type=click.Path(path_type=Path), help="Folder of rubrics.  [default: rubrics]")
@click.option("--by", type=click.Choice(["row", "session"]), default="row", show_default=True, help="What to grade.")
@click.option("--json", "as_json", is_flag=True, help="Print a verdict a line, not a summary.")
@click.option(
    "--max-failure-rate",
    type=click.FloatRange(0, 1),
    help=f"Exit with {TOO_MANY_FAILURES} if a larger share fails, or if nothing could be measured.",
)
@with_settings("state_dir", *INPUT_OPTIONS, *_JUDGING_OPTIONS)
def command(
    files: tuple[str, ...],
    folder: Path | None,
    by: str,
    as_json: bool,
    max_failure_rate: float | None,
    settings: Settings,
) -> None:
    """Grade audit logs against a folder of rubrics.

    Checks cost nothing. With a model, a share of the rows is also judged on the items that no check decides.
    """
    show_warnings()
    require_input(files, settings)
    rubrics = {rubric.cluster: rubric for rubric in read_folder(folder or settings.out)}
    compiled, scores, encoder = RubricSet(rubrics.values()), Scoreboard(), msgspec.json.Encoder()

    def take(verdicts: list[Verdict]) -> None:
        if as_json:
            sys.stdout.buffer.write(encoder.encode_lines(verdicts[-1:] if by == "session" else verdicts[:-1]))
        if not as_json or max_failure_rate is not None:
            scores.add(verdicts)

    with RejectReport() as report:
        batches = pack(read_rows(files, settings, report), 1, time.time())
        sessions = whole_sessions(chunk for batch in batches for chunk in batch.chunks)
        if not (as_json and sys.stdout.isatty()):
            sessions = iter(progress(sessions, None, "sessions graded"))
        if settings.model_for(Role.JUDGE):
            _grade_with_judge(sessions, compiled, settings, take)
        else:
            for session in sessions:
                of_rows, whole = grade_session(session, compiled)
                take([*of_rows, whole])
    if not as_json:
        _show_clusters(scores, by)
        scores.show(rubrics)
    rate = failure_rate(scores.total(sessions=by == "session"))
    if max_failure_rate is not None and (rate is None or rate > max_failure_rate):
        found = "nothing could be measured" if rate is None else f"{rate:.1%} of {by}s fail"
        say(f"Not within the limit of {max_failure_rate:.1%}: {found}.", err=True)
        sys.exit(TOO_MANY_FAILURES)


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
        say(f"Model calls cost ${gateway.spent():.4f} of at most ${settings.max_spend:g}.", err=True)


def _show_clusters(scores: Scoreboard, by: str) -> None:
    lines = [
        [str(cluster), *(f"{outcomes[outcome]:,}" for outcome in ("pass", "fail", "unmeasured"))]
        for cluster, outcomes in scores.by_cluster.items()
        if (cluster.action is None) == (by == "session")
    ]
    table(["Rubric", "Pass", "Fail", "Unmeasured"], lines, numeric=[1, 2, 3])
    say()
