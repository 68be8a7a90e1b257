from prometheus_client import CollectorRegistry, Gauge

from rubricstream.metrics.series import set_only
from rubricstream_cli import example
from tests.support.serving import Served, until


def test_set_only_keeps_the_given_series_and_drops_the_rest():
    gauge = Gauge("drift", "", ["agent", "action"], registry=CollectorRegistry())
    set_only(gauge, {("a", "gone"): 1, ("a", "kept"): 0})
    set_only(gauge, {("a", "kept"): 1, ("b", ""): 2})
    found = {(each.labels["agent"], each.labels["action"]): each.value for each in gauge.collect()[0].samples}
    assert found == {("a", "kept"): 1, ("b", ""): 2}


def test_series_stay_few_when_every_row_has_new_names():
    rows = [row | {"agent": f"agent {n}", "action": f"action {n}"} for n, row in enumerate(example.rows(100))]

    def series_after(served, sent):
        def graded():
            lines = served.http.get("/metrics").text.splitlines()
            counts = [line for line in lines if line.startswith('rubricstream_verdicts_total{action="(other)"')]
            return sum(float(line.split()[-1]) for line in counts) == sum("role" not in row for row in sent) and counts

        served.http.post("/v1/rows", json=sent).raise_for_status()
        return len(until(graded))

    with Served() as served:
        assert series_after(served, rows[:300]) == series_after(served, rows)
