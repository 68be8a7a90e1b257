"""`rubricstream publish`."""

import asyncio
import logging

import click
from tqdm import tqdm

from rubricstream.events import Rejected
from rubricstream.runtime.kafka.publishing import publish
from rubricstream.runtime.kafka.replay import replay
from rubricstream.settings import Settings
from rubricstream.settings.workers import KAFKA_OPTIONS
from rubricstream_cli.options import with_settings
from rubricstream_ingest.files import read_rows


@click.command("publish")
@click.argument("files", nargs=-1, type=click.Path(exists=True, allow_dash=True))
@click.option("--rejected", is_flag=True, help="Instead of files, send again what the workers have rejected.")
@with_settings(*KAFKA_OPTIONS, "agent", "column")
def command(files: tuple[str, ...], rejected: bool, settings: Settings) -> None:
    """Send the rows of audit logs to the audit topic, as they are. Ingest redacts them.

    Rows that were sent before count once.
    """
    if bool(files) == rejected:
        raise click.UsageError("Name files, or give --rejected.")
    # The error that ends the command says the same as the client's log, once.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    if rejected:
        _replay(settings)
    else:
        _publish(files, settings)


def _publish(files: tuple[str, ...], settings: Settings) -> None:
    skipped = 0

    def report(rejection: Rejected) -> None:
        nonlocal skipped
        skipped += 1
        click.echo(f"Skipped {rejection.place!r}: {rejection.reason!r}", err=True)

    rows = read_rows(files, settings.model_copy(update={"redact": False}), report)
    sent = asyncio.run(publish(tqdm(rows, unit=" rows", disable=None, delay=2, leave=False), settings))
    if skipped and not sent:
        raise click.ClickException("No row could be read.")
    click.echo(f"Sent {sent} rows to {settings.topic_prefix}audit. Skipped {skipped}.", err=True)


def _replay(settings: Settings) -> None:
    result = asyncio.run(replay(settings))
    for place in result.gone:
        click.echo(f"The broker no longer has {place!r}", err=True)
    click.echo(f"Sent {result.sent} messages again. {len(result.gone)} are gone.", err=True)
