"""`rubricstream diagnose`."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rubricstream.rubrics.files import write_rubric
from rubricstream_diagnoser.rift.review import Opinion, Vote
from tests.support.pipeline import cli, write_log
from tests.support.provider import Fault, Say
from tests.support.rift import SESSIONS, SOUND, SOUND_ITEMS, checked, flawed, judged, rubric_of

HAIKU = {"input_context": "Write a haiku.", "rubric_text": "5 pts: Has three lines.\n2 pts: The imagery is vivid."}
VAGUE = flawed(("subjective", "vivid"))


@pytest.fixture(autouse=True)
def haiku(empty_surroundings, monkeypatch):
    monkeypatch.setenv("RUBRICSTREAM_RETRIES", "0")
    write_log("in.jsonl", [HAIKU])


@pytest.fixture
def model(provider):
    return [*provider.options(), "--concurrency", "1"]


def diagnose(*options, source="in.jsonl", status=0):
    cli("diagnose", "--input", source, "--output", "out.jsonl", *options, status=status)
    return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]


def test_diagnose_sample_with_no_model_writes_results_and_no_state():
    Path("sample.jsonl").write_text(cli("rift", "sample").stdout)
    shown = cli("diagnose", "--input", "sample.jsonl").stdout
    [path] = Path("results").glob("run_*.jsonl")
    records = [json.loads(line) for line in path.read_text().splitlines()]
    assert [record["labels"] for record in records[:3]] == [[], ["subjective"], ["non_atomic"]]
    assert len(records) == 10
    assert all(len(record["unmeasured"]) == 5 and record["n_votes"] == 0 for record in records)
    assert "2/10" in shown
    assert not Path(".rubricstream").exists()


def test_diagnose_other_fields_pass_through_even_where_names_clash():
    write_log("in.jsonl", [HAIKU | {"n": 7, "labels": ["mine"], "input_labels": 1, "deep": {"a": [float("nan")]}}])
    [record] = diagnose()
    assert (record["n"], record["deep"], record["labels"]) == (7, {"a": [None]}, ["subjective"])
    assert (record["input_labels"], record["input_input_labels"]) == (1, ["mine"])


def test_diagnose_bad_lines_are_named_and_the_rest_go_on():
    lines = [b"{", b"[]", b'{"input_context": "x"}', b'{"input_context": "", "rubric_text": " "}', b"\xff", b""]
    Path("in.jsonl").write_bytes(b"\n".join([*lines, json.dumps(HAIKU).encode()]))
    result = cli("diagnose", "--input", "in.jsonl", "--output", "-")
    assert [json.loads(line)["place"] for line in result.stdout.splitlines()] == ["in.jsonl:7"]
    assert result.stderr.count("Rejected in.jsonl:") == 5
    assert "in.jsonl:3: `rubric_text` is missing" in result.stderr


def test_diagnose_output_over_its_input_is_refused():
    assert "overwrite" in cli("diagnose", "--input", "in.jsonl", "--output", "./in.jsonl", status=1).stderr
    assert json.loads(Path("in.jsonl").read_text()) == HAIKU


def test_diagnose_reply_cannot_be_parsed_is_an_error_and_no_clean_bill(provider, model):
    provider.default = lambda seen: "All fine!"
    [record] = diagnose(*model, status=1)
    assert (record["labels"], len(record["unmeasured"]), len(provider.requests)) == (None, 8, 2)
    assert "could not be used" in record["error"]


@pytest.mark.parametrize(("naming", "labels"), [(2, []), (3, ["subjective"])])
def test_diagnose_four_votes_need_three_for_a_label(provider, model, naming, labels):
    provider.script(*[VAGUE] * naming, *[SOUND] * (4 - naming))
    [record] = diagnose(*model, "--votes", "4")
    assert (record["labels"], record["n_votes"], record["error"]) == (labels, 4, None)
    assert sum(vote["labels"] == ["subjective"] for vote in record["votes"]) == naming


def test_diagnose_failed_vote_that_could_tip_a_mode_leaves_it_unmeasured(provider, model):
    provider.script(VAGUE, SOUND, Fault(400))
    [record] = diagnose(*model, "--votes", "3")
    assert (record["labels"], record["unmeasured"]) == (None, ["subjective"])
    assert record["error"].startswith("1 of 3 votes failed")


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.sampled_from([("hackable",), (), None]), min_size=1, max_size=7))
def test_majority_of_a_decided_mode_is_the_same_however_failed_votes_would_have_gone(cast):
    def opinion(instead):
        return Opinion(["hackable"], [Vote(labels=instead if labels is None else labels) for labels in cast])

    could_differ = opinion(()).labels != opinion(("hackable",)).labels
    assert bool(opinion(None).undecided) == could_differ
    assert opinion(None).labels == opinion(()).labels


def test_diagnose_quote_that_is_not_in_the_rubric_is_no_finding(provider, model):
    provider.script(flawed(("hackable", "the longer the better"), ("subjective", '"Imagery is VIVID."')))
    [record] = diagnose(*model)
    assert (record["labels"], record["unmeasured"]) == (["subjective"], ["hackable"])
    assert [(each["source"], each["item"], each["quote"]) for each in record["findings"]] == [
        ("text", "2", "vivid"),
        ("model", "2", "imagery is vivid"),
    ]


def test_diagnose_scoped_shows_each_criterion_alone_under_the_configured_modes(provider, model):
    Path("config.json").write_text('{"failure_modes": {"subjective": "criterion", "hackable": "rubric"}}')
    provider.default = lambda seen: VAGUE if "vivid" in seen.user and "subjective" in seen.system else SOUND
    records = diagnose(*model, "--eval-strategy", "scoped")
    assert [(record["eval_mode"], record["rubric_text"], record["labels"]) for record in records] == [
        ("per_criterion", "Has three lines.", []),
        ("per_criterion", "The imagery is vivid.", ["subjective"]),
        ("per_rubric", HAIKU["rubric_text"], []),
    ]
    assert not any("low_signal" in seen.text for seen in provider.requests)


@pytest.mark.parametrize("modes", [{"vague": "rubric"}, {"subjective": "word"}, {}])
def test_diagnose_bad_config_is_refused_with_its_place(modes):
    Path("config.json").write_text(json.dumps({"failure_modes": modes}))
    assert "config.json: failure_modes" in cli("diagnose", "--input", "in.jsonl", status=1).stderr


def test_diagnose_several_judges_are_reported_apart(provider):
    provider.default = lambda seen: VAGUE if seen.model == "gpt-4o" else SOUND
    records = diagnose("--judge", "openai/gpt-4o", "openai/gpt-4o-mini", "--api-base", provider.url)
    assert [(record["judge"], record["labels"]) for record in records] == [
        ("openai/gpt-4o", ["subjective"]),
        ("openai/gpt-4o-mini", []),
    ]


def test_diagnose_again_asks_only_for_what_is_missing_unless_told_not_to_cache(provider, model):
    write_log("in.jsonl", [HAIKU | {"input_context": f"Write haiku {number}."} for number in range(5)])
    provider.script(VAGUE, VAGUE, Fault(400))
    assert [bool(record["error"]) for record in diagnose(*model, "--n", "3")].count(True) == 1
    assert [record["error"] for record in diagnose(*model)] == [None] * 5
    assert len(provider.requests) == 6
    diagnose(*model, "--no-cache")
    assert len(provider.requests) == 11


def test_diagnose_budget_spent_keeps_what_was_paid_for(provider):
    write_log("in.jsonl", [HAIKU | {"input_context": f"Write haiku {number}."} for number in range(4)])
    provider.default = lambda seen: Say(VAGUE, output_tokens=1000)
    records = diagnose(*provider.options(), "--price", "0,1000", "--max-spend", "2.5", "--concurrency", "1")
    assert sorted(record["labels"] is None for record in records) == [False, False, True, True]


def test_diagnose_long_task_is_cut_but_a_long_rubric_is_an_error(provider, model, monkeypatch):
    monkeypatch.setenv("RUBRICSTREAM_CONTEXT_TOKENS", "8192")
    write_log(
        "in.jsonl", [HAIKU | {"input_context": "word " * 20_000}, HAIKU | {"rubric_text": "- Has a word.\n" * 900}]
    )
    first, second = diagnose(*model)
    assert (first["error"], len(provider.requests)) == (None, 1)
    assert "does not fit" in second["error"]


def test_diagnose_folder_with_rows_measures_and_rejudges(provider, model):
    tight = checked("tight", "range", field="arguments.amount", min=1, max=120)
    write_rubric(Path("rubrics"), rubric_of(*SOUND_ITEMS[:5], tight, judged("due", "The refund was due.")))
    write_log("log.jsonl", [row.as_record() for session in SESSIONS for row in session.rows])
    provider.default = lambda seen: (
        SOUND
        if "is_sound" in seen.system
        else {"criterion_1": {"reason": "So.", "holds": len(provider.requests) % 20 < 10}}
    )
    [record] = diagnose("--rows", "log.jsonl", "--rejudge", "2", *model, source="rubrics")
    assert (record["agent"], record["action"]) == ("shop", "refund")
    assert [(each["mode"], each["source"], each["item"]) for each in record["findings"]] == [
        ("subjective", "rows", "due"),
        ("misaligned_or_rigid", "rows", "tight"),
    ]
