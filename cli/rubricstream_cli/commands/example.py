"""`rubricstream example`."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from itertools import count, islice
from typing import Any, TextIO

import click

from rubricstream.errors import SetupError
from rubricstream.settings import Settings
from rubricstream.settings.workers import KAFKA_OPTIONS
from rubricstream_cli import example
from rubricstream_cli.example import Episode
from rubricstream_cli.options import with_settings

_LIVE_SESSIONS_A_SECOND = 5
_Send = Callable[[list[dict[str, Any]]], Awaitable[object]]


@click.command()
@click.option("--sessions", type=click.IntRange(1), help="How many to play.  [default: 600; live, no end]")
@click.option("--seed", default=0, show_default=True, help="Another seed gives other sessions.")
@click.option("--regress", is_flag=True, help="The agent changes orders without looking them up.")
@click.option("--labels", type=click.File("w"), help="Also write each session's true outcome to this file.")
@click.option("--url", help="Send the rows to `rubricstream serve` at this address, instead of printing them.")
@click.option("--live", is_flag=True, help=f"Play {_LIVE_SESSIONS_A_SECOND} sessions a second, as they happen.")
@with_settings(*KAFKA_OPTIONS)
def command(
    sessions: int | None,
    seed: int,
    regress: bool,
    labels: TextIO | None,
    url: str | None,
    live: bool,
    settings: Settings,
) -> None:
    """Print the log of a synthetic support agent with a few planted mistakes, or send it to --url or --kafka."""
    # A broker in the environment alone must not turn `example > FILE` into traffic.
    to_kafka = not url and bool(click.get_current_context().params["kafka"] or (live and settings.kafka))

    async def play() -> None:
        async with _outlet(url, settings, to_kafka=to_kafka) as send:
            async for episodes in _scenes(sessions, seed, regress, live=live, recent=bool(url or to_kafka)):
                await send([row for episode in episodes for row in episode.rows])
                if labels:
                    labels.writelines(json.dumps(episode.label) + "\n" for episode in episodes)

    asyncio.run(play())


async def _scenes(
    sessions: int | None, seed: int, regress: bool, *, live: bool, recent: bool
) -> AsyncIterator[list[Episode]]:
    if live:
        for _ in range(sessions) if sessions else count():
            yield [*example.episodes(1, seed=time.time_ns(), start=time.time(), gap=1, skip_lookup=regress)]
            await asyncio.sleep(1 / _LIVE_SESSIONS_A_SECOND)
        return
    sessions = sessions or 600
    start = time.time() - sessions * example.SECONDS_BETWEEN_SESSIONS if recent else example.START
    episodes = example.episodes(sessions, seed=seed, start=start, skip_lookup=regress)
    while scene := [*islice(episodes, 200)]:
        yield scene


@asynccontextmanager
async def _outlet(url: str | None, settings: Settings, *, to_kafka: bool) -> AsyncIterator[_Send]:
    if to_kafka:
        from rubricstream.runtime.kafka.publishing import publisher

        async with publisher(settings) as audit:
            yield audit.publish
    else:
        yield partial(_post, url, settings) if url else _print


async def _print(rows: list[dict[str, Any]]) -> None:
    click.echo("\n".join(map(json.dumps, rows)))


async def _post(url: str, settings: Settings, rows: list[dict[str, Any]]) -> None:
    import httpx

    headers = {"Authorization": f"Bearer {settings.token.get_secret_value()}"} if settings.token else {}
    try:
        async with httpx.AsyncClient(timeout=60) as client:
            (await client.post(f"{url.rstrip('/')}/v1/rows", json=rows, headers=headers)).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise SetupError(f"Cannot send rows to {url}: {error}") from None
