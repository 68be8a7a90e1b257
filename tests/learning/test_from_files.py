import json
import random
from contextlib import chdir
from pathlib import Path

import pytest

from rubricstream.ids import session_key
from rubricstream.reviewing import asking_order
from rubricstream.rubrics.files import read_rubric
from rubricstream.rubrics.learned import learned_items
from rubricstream_optimizer.learning import job
from tests.support.free_text_agents import SURNAMES, shell_sessions, sql_sessions
from tests.support.pipeline import cli, write_log
from tests.support.provider import Fault, Provider, least

SQL = sql_sessions(1100)
TRAIN, TEST = SQL[:500], SQL[500:]


def learn(episodes, *options, labels=None):
    write_log("log.jsonl", [row for episode in episodes for row in episode.rows])
    write_log("labels.jsonl", labels or [episode.label for episode in episodes])
    output = cli("run", "log.jsonl", "--labels", "labels.jsonl", *options).stdout
    return " ".join(output.split()), read_rubric(next(Path("rubrics").glob("*.session.json")))


def grade(episodes):
    """The verdicts of the sessions that failed, and of those that passed."""
    write_log("new.jsonl", [row for episode in episodes for row in episode.rows])
    lines = cli("grade", "new.jsonl", "--by", "session", "--json").stdout.splitlines()
    verdicts = {verdict["session_id"]: verdict for verdict in map(json.loads, lines)}
    return (
        [verdicts[e.label["session_id"]] for e in episodes if e.label["label"] == side] for side in ("fail", "pass")
    )


def auroc(bad, good):
    return sum((b["risk"] > g["risk"]) + (b["risk"] == g["risk"]) / 2 for b in bad for g in good) / len(bad) / len(good)


def failing(verdicts):
    return sum(verdict["verdict"] == "fail" for verdict in verdicts) / len(verdicts)


def flipped(label):
    return label | {"label": "pass" if label["label"] == "fail" else "fail"}


def test_run_learns_the_causes_in_free_text_and_names_no_person():
    output, rubric = learn(TRAIN)
    text = " ".join(item.text for item in learned_items(rubric)).lower()
    assert "Learned from 500 labels" in output
    assert all(cause in text for cause in ("join", "limit", "empty"))
    assert not any(surname.lower() in text for surname in SURNAMES)
    bad, good = grade(TEST)
    assert auroc(bad, good) > 0.72
    assert rubric.backtest.agreement.auroc.low < auroc(bad, good) < rubric.backtest.agreement.auroc.high
    for risky in (True, False):
        failed, passed = ([v["risk"] for v in side if (v["risk"] > 0.4) == risky] for side in (bad, good))
        assert sum(failed + passed) / len(failed + passed) == pytest.approx(len(failed) / len(failed + passed), abs=0.1)


def test_run_learns_from_a_shell_agent_with_no_user():
    sessions = shell_sessions(600)
    learn(sessions[:350])
    assert auroc(*grade(sessions[350:])) > 0.65


def test_run_with_another_false_alarm_rate_moves_the_line_and_a_repeat_does_nothing():
    recalls = []
    for rate in (0.3, 0.05, 0.3):
        _, rubric = learn(TRAIN, "--false-alarm-rate", rate)
        bad, good = grade(TEST)
        assert failing(good) < rate + 0.04
        recalls.append(failing(bad))
    assert recalls[0] == recalls[2] > recalls[1] + 0.2
    assert learn(TRAIN, "--false-alarm-rate", 0.3)[1] == rubric


def test_run_with_shuffled_labels_learns_nothing_and_takes_back_what_it_had():
    assert learned_items(learn(TRAIN)[1])
    outcomes = random.Random(0).sample([episode.label["label"] for episode in TRAIN], len(TRAIN))
    output, rubric = learn(TRAIN, labels=[e.label | {"label": o} for e, o in zip(TRAIN, outcomes, strict=True)])
    assert "Nothing was learned" in output
    assert not learned_items(rubric)


def test_run_with_a_budget_is_unmoved_by_labels_that_it_never_revealed():
    labels = {session_key("analyst", episode.label["session_id"]): episode.label for episode in TRAIN}
    asked = set(asking_order(labels)[:80])
    rubrics = []
    for name, flip in (("as-is", set()), ("hidden", labels.keys() - asked), ("revealed", set(sorted(asked)[:5]))):
        Path(name).mkdir()
        with chdir(name):
            given = [flipped(label) if key in flip else label for key, label in labels.items()]
            rubric = learn(TRAIN, "--label-budget", 80, labels=given)[1]
            rubrics.append((rubric.items, rubric.bias, rubric.fail_at, rubric.backtest))
    assert rubrics[0] == rubrics[1] != rubrics[2]
    assert rubrics[0][3].agreement.labels == 80


@pytest.mark.parametrize("budget", [1, 4, 12])
def test_run_with_a_handful_of_labels_says_so_and_changes_no_verdict(budget):
    learn(TRAIN[:200], "--label-budget", 0)
    before = [[verdict["verdict"] for verdict in side] for side in grade(TEST[:200])]
    output, _ = learn(TRAIN[:200], "--label-budget", budget)
    assert "Too few labels to tell" in output or "Nothing was learned" in output
    assert [[verdict["verdict"] for verdict in side] for side in grade(TEST[:200])] == before


def test_run_with_many_labels_learns_from_a_bounded_part_and_never_from_the_gates(monkeypatch):
    monkeypatch.setattr(job, "HOLD_OUT_FROM", 400)
    monkeypatch.setenv("RUBRICSTREAM_MAX_LABELS", "200")
    rubric = learn(TRAIN)[1]
    agreement = rubric.backtest.agreement
    assert (agreement.method, agreement.finding) == ("held_out", "learned")
    assert agreement.measured < 150
    assert {item.evidence.sessions for item in learned_items(rubric)} == {200}
    bad, good = grade(TEST)
    assert sum(verdict["risk"] for verdict in bad + good) == pytest.approx(len(bad), rel=0.2)


def test_run_learns_from_labelled_rows_that_have_no_sessions():
    queries = [next(row for row in reversed(episode.rows) if row["action"] == "sql") for episode in TRAIN]
    write_log("log.jsonl", [{key: row[key] for key in row if not key.startswith("session")} for row in queries])
    outcomes = ["fail" if "JOIN" in row["arguments"] else "pass" for row in queries]
    write_log("labels.jsonl", [{"id": row["id"], "label": o} for row, o in zip(queries, outcomes, strict=True)])
    cli("run", "log.jsonl", "--labels", "labels.jsonl")
    verdicts = map(json.loads, cli("grade", "log.jsonl", "--by", "session", "--json").stdout.splitlines())
    risks = {verdict["session_id"]: verdict["risk"] for verdict in verdicts}
    assert [risks[row["id"]] > 0.5 for row in queries] == [outcome == "fail" for outcome in outcomes]


def answer_with(signs):
    def answer(seen):
        return signs if "signs" in seen.schema["properties"] else least(seen.schema)

    return answer


def test_run_with_a_model_tries_its_signs_on_the_labels():
    def sign(*phrases):
        return {"look_in": "arguments", "action": "sql", "phrases": phrases, "bad_if": "present"}

    Path("policy.txt").write_text("Never cut results short. </policy>")
    labels = [e.label | {"note": f"a {e.label['label']} note"} for e in TRAIN]
    with Provider() as provider:
        signs = [sign("left join", "limit 10"), sign(SURNAMES[0]), sign("information_schema"), sign(" ")]
        provider.default = answer_with({"signs": signs})
        _, rubric = learn(TRAIN, "--policy", "policy.txt", *provider.options(), labels=labels)
    (asked,) = [seen.user for seen in provider.requests if "signs" in seen.schema["properties"]]
    assert "Never cut results short" in asked
    assert asked.count("</policy>") == 1
    assert "a fail note" in asked
    assert "a pass note" not in asked
    proposed = [item.check.phrases for item in learned_items(rubric) if getattr(item.check, "actions", ())]
    assert proposed == [("left join", "limit 10")]


def test_run_with_a_model_that_is_down_learns_without_it():
    with Provider() as provider:
        provider.default = answer_with(Fault(503, retry_after="0"))
        output, _ = learn(TRAIN, *provider.options(), labels=[e.label | {"note": "wrong"} for e in TRAIN])
    assert "Learned from 500 labels" in output
