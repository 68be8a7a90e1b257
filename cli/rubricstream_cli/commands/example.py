"""`rubricstream example`."""

import asyncio
import json
import time
from itertools import count
from typing import TextIO

import click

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
        asyncio.run(_play_live(sessions, regress, settings))
        return
    for episode in example.episodes(sessions or 600, seed=seed, skip_lookup=regress):
        click.echo("\n".join(map(json.dumps, episode.rows)))
        if labels:
            click.echo(json.dumps(episode.label), file=labels)


async def _play_live(sessions: int | None, regress: bool, settings: Settings) -> None:
    from rubricstream.runtime.kafka.publishing import publisher

    async with publisher(settings) as audit:
        say("Playing the example agent. Stop it with Ctrl-C.", err=True)
        for _ in range(sessions) if sessions else count():
            await audit.publish(example.rows(1, seed=time.time_ns(), start=time.time(), gap=1, skip_lookup=regress))
            await asyncio.sleep(1 / _LIVE_SESSIONS_A_SECOND)
