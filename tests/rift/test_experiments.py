"""The hub is stood in for by rows of the layout that the loaders expect. That the real sets have it is not tested."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.pipeline import cli, write_log

TALK = [{"role": "user", "content": "Name a colour."}]
CRITERIA = ["Names a colour.", "The tone is friendly."]
HUB = {
    "facebook/AdvancedIF": {
        "conversation_history": json.dumps(TALK),
        "prompt_metadata": json.dumps({"rubrics": json.dumps(CRITERIA)}),
    },
    "ScaleAI/researchrubrics": {"prompt": "Go.", "rubrics": [{"criterion": text, "weight": 2.0} for text in CRITERIA]},
    "viswavi/wildchecklists": {"prompt": "Go.", "requirements": "1) Names a colour."},
    "OpenRubrics/OpenRubrics": {"instruction": "Go.", "rubric": "1. Names a colour."},
    "agentscope-ai/Auto-Rubric": {"input": TALK, "rubric_valid": "True", "rubrics": CRITERIA},
    "openai/healthbench-professional": {
        "id": "c1",
        "use_case": "consult",
        "conversation": {"messages": TALK},
        "rubric_items": [{"criterion_text": text, "points": -3} for text in CRITERIA],
    },
}


@pytest.fixture
def hub(monkeypatch):
    rows = dict(HUB)
    monkeypatch.setitem(sys.modules, "datasets", SimpleNamespace(load_dataset=lambda name, split: [rows[name]] * 4))
    return rows


def cells(shown, mode):
    return next(line for line in shown.splitlines() if line.startswith(mode)).split()[3::3]


def test_prevalence_of_the_five_sets_gives_a_table_by_source_and_author_and_a_chart(hub):
    shown = cli("rift", "prevalence", "--n", "3").stdout
    assert sorted(cells(shown, "subjective")) == ["0/3", "0/3", "3/3", "3/3", "3/3", "3/9", "6/6"]
    assert "100% (44–100) 3/3" in shown
    assert "86.7%" in shown
    [chart] = Path("results").glob("prevalence_*.png")
    assert chart.read_bytes().startswith(b"\x89PNG")


def test_prevalence_of_own_files_leaves_failed_votes_out_of_the_denominator(provider):
    records = [{"input_context": task, "rubric_text": "Is fine.", "source": r"$\odd$"} for task in ("one", "two")]
    provider.default = lambda seen: "?" if '"two"' in seen.user else {"is_sound": True, "findings": []}
    shown = cli("rift", "prevalence", "--input", write_log("own.jsonl", records), *provider.options()).stdout
    assert cells(shown, "hackable") == ["0/1"]


def test_hbp_is_scoped_and_keeps_the_conversations_fields(hub):
    records = [json.loads(line) for line in cli("rift", "hbp", "--n", "1", "--output", "-").stdout.splitlines()]
    assert [(record["eval_mode"], record["labels"], record["id"]) for record in records] == [
        ("per_criterion", [], "c1"),
        ("per_criterion", ["subjective"], "c1"),
        ("per_rubric", [], "c1"),
    ]


def test_hbp_set_with_another_layout_names_its_columns(hub):
    hub["openai/healthbench-professional"] = {"chat": [], "items": []}
    assert "it has chat, items" in cli("rift", "hbp", status=1).stderr


def test_hbp_without_the_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    assert "rubricstream[experiments]" in cli("rift", "hbp", status=1).stderr
