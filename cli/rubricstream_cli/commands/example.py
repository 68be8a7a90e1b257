"""`rubricstream example`."""

import asyncio
import json
import time
from itertools import count
from typing import TextIO

import click

from rubricstream.intake import RowParser
from rubricstream.settings import Settings
from rubricstream.settings.workers import KAFKA_OPTIONS
from rubricstream_cli import example
from rubricstream_cli.options import with_settings
from rubricstream_cli.terminal import say

_LIVE_SESSIONS_A_SECOND = 5


@click.command()
@click.option("--sessions", type=click.IntRange(1), help="How many to play.  [default: 600; live, no end]")
@click.option("--seed", default=0, show_default=True, help="Another seed gives other sessions.")
@click.option("--regress", is_flag=True, help="The agent changes orders without looking them up.")
@click.option("--labels", type=click.File("w"), help="Also write each session's true outcome to this file.")
@click.option("--live", is_flag=True, help=f"Send {_LIVE_SESSIONS_A_SECOND} sessions a second to --kafka, dated now.")
@with_settings(*KAFKA_OPTIONS)
def command(
    sessions: int | None, seed: int, regress: bool, labels: TextIO | None, live: bool, settings: Settings
) -> None:
    """Print the log of a synthetic support agent, with a few planted mistakes."""
    if live:
        _play_live(sessions, regress, settings)
        return
    for episode in example.episodes(sessions or 600, seed=seed, skip_lookup=regress):
        click.echo("\n".join(map(json.dumps, episode.rows)))
        if labels:
            click.echo(json.dumps(episode.label), file=labels)


def _play_live(sessions: int | None, regress: bool, settings: Settings) -> None:
    from rubricstream.runtime.kafka.publishing import publish

    parser = RowParser(settings.model_copy(update={"redact": False}))
    say("Playing the example agent. Stop it with Ctrl-C.", err=True)
    for played in range(0, sessions, _LIVE_SESSIONS_A_SECOND) if sessions else count(0, _LIVE_SESSIONS_A_SECOND):
        now = time.time()
        size = min(_LIVE_SESSIONS_A_SECOND, sessions - played) if sessions else _LIVE_SESSIONS_A_SECOND
        rows = example.rows(size, seed=int(now * 1000), start=now, gap=1 / size, skip_lookup=regress)
        asyncio.run(publish((parser.row(row, "") for row in rows), settings))
        time.sleep(max(0.0, now + 1 - time.time()))
