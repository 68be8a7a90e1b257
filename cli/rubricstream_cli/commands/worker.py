"""`rubricstream worker`."""

from functools import partial

import click

from rubricstream.llm import Gateway
from rubricstream.runtime.kafka.worker import METRICS_PORTS, Work, run_worker
from rubricstream.settings import Settings
from rubricstream.settings.inputs import INPUT_OPTIONS
from rubricstream.settings.models import MODEL_OPTIONS, Role
from rubricstream.settings.workers import KAFKA_OPTIONS
from rubricstream.store import Store
from rubricstream.store.keys import check_key
from rubricstream_cli.options import with_settings
from rubricstream_cli.wiring import DRAFTING, build_service
from rubricstream_ingest.service import Ingest


@click.command()
@click.argument("service", type=click.Choice(list(METRICS_PORTS)))
@with_settings(
    "database",
    *KAFKA_OPTIONS,
    *INPUT_OPTIONS,
    *MODEL_OPTIONS,
    *("out", "min_samples", "max_clusters", "lookback_hours", "hold_drafts"),
    *("metrics_host", "metrics_port", "log_format"),
)
def command(service: str, settings: Settings) -> None:
    """Run one service on Kafka and PostgreSQL, until SIGTERM or Ctrl-C.

    It makes the topics and tables that are missing. Start any number of replicas, all with the same settings.
    Ingest needs RUBRICSTREAM_REDACTION_KEY.
    """
    run_worker(service, settings, partial(_work, service, settings))


def _work(name: str, settings: Settings, store: Store) -> Work:
    if name == "ingest":
        check_key(store, settings, replicated=True)
        return Work(intake=Ingest(settings))
    # Of the services in one process only one calls models, so the gateway stays on one event loop.
    gateway = Gateway(settings, store, per="day")
    has_judge = name == "grader" and settings.model_for(Role.JUDGE)
    if has_judge or name in DRAFTING:
        gateway.check()
    service = build_service(name, settings, store, gateway)
    if name in DRAFTING:
        return Work(slow=[service])
    if name == "clusterer":
        # Nobody waits for a window, so it trades a little delay for fewer and larger transactions.
        return Work(stream=[service], gather_seconds=min(2, settings.tick_seconds))
    return Work(stream=[service], slow=[build_service("judge", settings, store, gateway)] if has_judge else [])
