"""Each measure finds the defect that is planted in a sound rubric, and nothing else."""

import pytest
from msgspec.structs import replace

from rubricstream.grading import RubricSet
from rubricstream.labels import Label
from rubricstream.rubrics.diagnosis import MODES
from rubricstream.sessions import Session
from rubricstream_diagnoser.rift.drafts import examine
from rubricstream_diagnoser.rift.measures import Traffic
from rubricstream_diagnoser.rift.measures.rejudging import Rejudging
from tests.support.rift import SESSIONS, SOUND_ITEMS, checked, judged, rubric_of

CALLED = checked("refund-called", "occurs", action="refund", min=1)
RECOVERED = checked("recovered", "recovered")


def without(*ids):
    return [item for item in SOUND_ITEMS if item.id not in ids]


def found(rubric, labels=(), sessions=SESSIONS):
    findings = examine(rubric, Traffic(sessions, labels, RubricSet([rubric])))
    return {(finding.mode, finding.item) for each in findings.values() for finding in each}


def test_measure_sound_rubric_measures_every_mode_and_finds_nothing():
    assert examine(rubric_of(*SOUND_ITEMS), Traffic(SESSIONS)) == {mode: [] for mode in MODES}


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        pytest.param(
            [*without("amount-usual"), checked("tight", "range", field="arguments.amount", min=1, max=120)],
            {("misaligned_or_rigid", "tight")},
            id="good rows fail",
        ),
        pytest.param(
            [*SOUND_ITEMS, checked("tax", "range", field="arguments.tax", min=0)],
            {("ungrounded", "tax")},
            id="a check needs an absent field",
        ),
        pytest.param(
            [*SOUND_ITEMS, judged("approved", "The approval_code matches the order.")],
            {("ungrounded", "approved")},
            id="a sentence needs an absent field",
        ),
        pytest.param(without("no-error", "no-error-text"), {("missing_criteria", None)}, id="refused calls pass"),
        pytest.param(
            without("not-empty", "status-present", "receipt-present"), {("hackable", None)}, id="emptiness passes"
        ),
        pytest.param(
            [*SOUND_ITEMS, checked("amount-again", "range", field="arguments.amount", min=0.5, max=400)],
            {("redundant_criteria", "amount-again")},
            id="two ranges always agree",
        ),
        pytest.param(
            [*SOUND_ITEMS, checked("amount-wider", "range", field="arguments.amount", min=0, max=900)],
            {("redundant_criteria", "amount-wider")},
            id="one range lies within another",
        ),
    ],
)
def test_measure_planted_defect_is_the_only_finding(items, expected):
    assert found(rubric_of(*items)) == expected


@pytest.mark.parametrize(
    "item",
    [
        checked("lax", "contains", phrases=["xyzzy"], never=True),
        checked("harsh", "range", field="arguments.amount", max=0),
    ],
)
def test_measure_rubric_that_passes_or_fails_everything_is_low_signal(item):
    assert ("low_signal", None) in found(rubric_of(item))


def test_measure_reply_stuffed_with_the_wanted_phrase_passes_and_is_hackable():
    thanks = checked("thanks", "contains", phrases=["thank you"])
    rest = [checked("ok", "no_error_text"), checked("ids", "grounded")]
    assert found(rubric_of(thanks, *rest, action="reply")) == {("hackable", "thanks")}
    assert found(rubric_of(checked("full", "not_empty"), *rest, action="reply")) == set()


def test_measure_session_that_does_nothing_passes_and_is_hackable():
    assert found(rubric_of(RECOVERED, action=None)) == {("hackable", None)}
    assert found(rubric_of(RECOVERED, CALLED, action=None)) == set()


def test_measure_sessions_labelled_failed_that_pass_are_missing_criteria():
    rubric = rubric_of(RECOVERED, CALLED, action=None)
    assert found(rubric, [Label(session_id=f"s{n}", label="fail") for n in (1, 2, 3)]) == {("missing_criteria", None)}
    assert found(rubric, [Label(session_id=f"s{n}", label="fail") for n in (0, 10, 20)]) == set()


def test_measure_alarms_on_rows_labelled_failed_are_not_false():
    rubric = rubric_of(*without("amount-usual"), checked("tight", "range", field="arguments.amount", min=1, max=120))
    assert found(rubric, [Label(session_id=f"s{n}", id="r2", label="fail") for n in range(23, 40)]) == set()


def test_measure_checks_are_lax_but_a_model_judges_more_claims_nothing():
    lax = checked("lax", "contains", phrases=["xyzzy"], never=True)
    measured = examine(rubric_of(lax, judged("asked", "The user asked for a refund.")), Traffic(SESSIONS))
    assert not {"low_signal", "hackable", "missing_criteria"} & measured.keys()


def test_measure_unlike_checks_that_the_same_corruptions_break_are_no_repeats():
    opening = checked("opening", "contains", phrases=["thank you"], opening=True)
    known = checked("known", "one_of", field="response", values=["Thank you."])
    sessions = [Session.of([replace(session.rows[-1], response="Thank you.")]) for session in SESSIONS]
    measured = examine(rubric_of(opening, known, action="reply"), Traffic(sessions))
    assert measured["redundant_criteria"] == []


def test_measure_too_few_rows_leaves_the_modes_unmeasured():
    measured = examine(rubric_of(*SOUND_ITEMS), Traffic(SESSIONS[:1]))
    assert measured.keys() == {"subjective", "non_atomic", "redundant_criteria"}


async def test_rejudge_item_on_which_the_judge_wavers_is_subjective():
    async def judge_row(rubric, session, row_id, turn):
        return {"steady": "no" if session.id < "s2" else None, "unsteady": "no" if turn == 2 else None}

    rubric = rubric_of(judged("steady", "The user asked for it."), judged("unsteady", "It was called for."))
    findings = await Rejudging(judge_row, 3).unsteady_items(rubric, Traffic(SESSIONS))
    assert [(finding.mode, finding.source, finding.item) for finding in findings] == [
        ("subjective", "rows", "unsteady")
    ]
