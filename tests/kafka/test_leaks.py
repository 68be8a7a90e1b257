"""Planted secrets reach no topic that the workers write, and no worker's log."""

import json
from contextlib import closing

from rubricstream.store import Store
from tests.ingest.test_leaks import OWN, leaked, planted_lines
from tests.support.components.progress import settle
from tests.support.components.workers import read, send


def test_secrets_sent_to_audit_are_on_no_output_topic_and_in_no_log(fleet, kafka, postgres_url):
    own = {name: json.dumps(values) for name, values in OWN.items()}
    workers = [fleet.start(name, **own) for name in ("ingest", "clusterer", "synthesizer", "diagnoser", "grader")]
    fleet.wait_until_ready()
    lines = [line.encode() for line in planted_lines()]
    send(kafka, "audit", lines)
    fleet.wait_until(lambda: len(read(kafka, "rubrics")) >= 3)
    # Other sessions, so that failures quote values.
    send(kafka, "audit", [line.replace(b"marisol.", b"marisol.x") for line in lines])
    with closing(Store(postgres_url)) as store:
        settle(fleet, store)

    written = {topic: read(kafka, topic) for topic in ("rubrics", "verdicts", "rejected", "clusters", "drafts")}
    assert all(written.values())
    assert any(b'"fail"' in record.value for record in written["verdicts"])
    messages = [part for records in written.values() for record in records for part in (record.key, record.value)]
    assert leaked(*filter(None, messages), *(worker.log.read_text() for worker in workers)) == []
    assert leaked(*(record.value for record in read(kafka, "audit")))
