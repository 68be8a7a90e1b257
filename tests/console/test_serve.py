import json
import random
import signal
import time
from contextlib import closing

from sqlalchemy import select

import rubricstream
from rubricstream.settings import load_settings
from rubricstream.store import Store, graded
from rubricstream.store.sql import in_groups
from rubricstream_cli import example
from tests.support.pipeline import cli, write_log
from tests.support.serving import Served, until


def rows_counted(served):
    return sum(cluster["rows"] for cluster in served.http.get("/v1/clusters").json())


def test_serve_killed_again_and_again_loses_no_row_that_got_a_2xx():
    chance, rows = random.Random(4), list(example.rows(500))
    expected = sorted(row["id"] for row in rows if "role" not in row)
    for share in in_groups(rows, len(rows) // 3 + 1):
        with Served() as served:
            for group in in_groups(share, 37):
                served.http.post("/v1/rows", json=group).raise_for_status()
            time.sleep(chance.random() / 5)

    with Served() as served, closing(Store.open(load_settings())) as store:

        def graded_ids():
            with store.read() as db:
                found = graded.of_rows(db, db.scalars(select(graded.session_verdicts.c.key)).all())
            return sorted(verdict.id for part in found.values() for _, verdict in part)

        until(lambda: len(graded_ids()) >= len(expected) and rows_counted(served) >= len(expected))
        assert (graded_ids(), rows_counted(served)) == (expected, len(expected))
        served.process.send_signal(signal.SIGTERM)
        assert served.process.wait(30) == 0


def test_serve_opens_what_run_stored_and_takes_commands_from_the_cli():
    cli("run", write_log("log.jsonl", example.rows(80)))
    with Served() as served:
        assert "Another rubricstream is running" in cli("run", "log.jsonl", status=1).stderr
        grader = rubricstream.Grader(served.url)
        rubric = rubricstream.load_rubric("support", "reply", served.url)
        edited = json.loads(rubric.model_dump_json()) | {"items": [{"id": "kind", "text": "The reply is kind."}]}
        write_log("edited.json", [edited])
        assert "published" in cli("rubrics", "import", "edited.json").stdout

        def version_in_use():
            return grader.check({"agent": "support", "action": "reply"}).rubric_version

        until(lambda: version_in_use() > rubric.version)
        until(lambda: 'rubricstream_rubric_version{action="reply",agent="support"}' in served.http.get("/metrics").text)
        assert served.http.get("/readyz").status_code == 200
    assert version_in_use() > rubric.version
