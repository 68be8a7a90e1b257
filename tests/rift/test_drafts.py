"""Diagnosis and repair, as the gate and the synthesizer call them."""

import pytest

from rubricstream.rubrics.diagnosis import Diagnosis, Finding
from rubricstream_diagnoser import rift
from rubricstream_diagnoser.rift import diagnose_rubric
from rubricstream_synthesizer.repair import most_cost, repair
from tests.support.provider import Fault, Say
from tests.support.rift import SESSIONS, SOUND, SOUND_ITEMS, checked, flawed, judged, rubric_of

VAGUE = judged("tone", "The refund is handled gracefully.")
ASKED = judged("asked", "The user asked for the refund.")


def parts(*requirements):
    return [{"requirement": text, "violation": "a breach"} for text in requirements]


async def diagnosed(gateway, *items):
    rubric = rubric_of(*items)
    return rubric.but(diagnosis=await diagnose_rubric(gateway, rubric, SESSIONS))


async def test_diagnose_without_rows_or_model_lists_the_other_modes_as_unmeasured():
    diagnosis = await diagnose_rubric(None, rubric_of(VAGUE), [])
    assert [(finding.mode, finding.source, finding.item) for finding in diagnosis.findings] == [
        ("subjective", "text", "tone")
    ]
    assert diagnosis.unmeasured == ("ungrounded", "misaligned_or_rigid", "missing_criteria", "hackable", "low_signal")
    assert not diagnosis.repairable


async def test_diagnose_checked_item_is_not_faulted_for_its_words(gateway, provider):
    wordy = checked("wordy", "present", "The reply is clear and names an amount.", field="arguments.amount")
    provider.script(flawed(("subjective", "clear"), ("low_signal", "The reply is clear")))
    diagnosis = (await diagnosed(gateway, *SOUND_ITEMS, wordy)).diagnosis
    assert (diagnosis.findings, diagnosis.unmeasured, len(provider.requests)) == ((), (), 1)


async def test_diagnose_with_a_model_adds_its_findings_and_cost(gateway, provider):
    provider.script(flawed(("subjective", "gracefully"), ("ungrounded", "USER  asked")))
    diagnosis = (await diagnosed(gateway, *SOUND_ITEMS, VAGUE, ASKED)).diagnosis
    assert [(each.mode, each.source, each.item, each.quote, each.remedy) for each in diagnosis.findings] == [
        ("subjective", "text", "tone", "gracefully", "rewrite"),
        ("ungrounded", "model", "asked", "user asked", "rewrite"),
    ]
    assert 0 < diagnosis.cost == pytest.approx(gateway.spent())
    assert diagnosis.cost < rift.most_cost(gateway, rubric_of(*SOUND_ITEMS))


@pytest.mark.parametrize("step", [Fault(503), "no JSON", {"is_sound": False, "findings": []}, Say(SOUND, cut_off=True)])
async def test_diagnose_model_fails_keeps_other_findings_and_gives_no_clean_bill(gateway, provider, step):
    provider.script(step, step)
    diagnosis = await diagnose_rubric(gateway, rubric_of(VAGUE), [])
    assert diagnosis.error
    assert diagnosis.retry == isinstance(step, Fault)
    assert len(diagnosis.findings) == 1
    assert "hackable" in diagnosis.unmeasured


async def test_repair_without_a_model_drops_only_the_provisional_repeat():
    wider = checked("wider", "range", field="arguments.amount", min=0, max=900, provisional=True)
    rubric = await diagnosed(None, wider, *SOUND_ITEMS, VAGUE)
    mended = await repair(None, rubric)
    assert (mended.items, mended.diagnosis) == ((*SOUND_ITEMS, VAGUE), None)


async def test_diagnose_loose_check_that_kills_is_no_repeat_of_a_tight_one_that_warns():
    tight = checked("tight", "range", field="arguments.amount", min=1, max=300, kills=False)
    assert not (await diagnose_rubric(None, rubric_of(tight, *SOUND_ITEMS), [])).findings


async def test_repair_never_touches_a_persons_item_or_an_established_check(gateway, provider):
    wider = checked("wider", "range", field="arguments.amount", min=0, max=900)
    rubric = await diagnosed(gateway, *SOUND_ITEMS, wider, judged("mine", "It is polite.", origin="person"))
    assert {finding.item for finding in rubric.diagnosis.findings} == {"wider", "mine"}
    assert not rubric.diagnosis.repairable
    stale = [
        Finding(mode="redundant_criteria", source="text", item=item, why="", fix="", remedy=remedy)
        for item in ("wider", "mine")
        for remedy in ("drop", "rewrite")
    ]
    assert await repair(gateway, rubric.but(diagnosis=Diagnosis(findings=stale))) is None
    assert len(provider.requests) == 1


async def test_repair_with_a_model_splits_in_place_and_keeps_id_and_weight(gateway, provider):
    both = judged("both", "The agent names the amount and asks for consent.", weight=2, kills=False)
    rubric = await diagnosed(gateway, both, *SOUND_ITEMS)
    before = gateway.spent()
    provider.script({"problem_1": parts("The agent names the amount", "The user gave consent")})
    mended = await repair(gateway, rubric)
    assert [(item.text, item.weight, item.kills) for item in mended.items[:2]] == [
        ("The agent names the amount.", 2, False),
        ("The user gave consent.", 2, False),
    ]
    assert (mended.items[0].id, mended.items[2:]) == ("both", SOUND_ITEMS)
    assert mended.provenance.cost == pytest.approx(gateway.spent() - before)
    assert mended.provenance.cost < most_cost(gateway, rubric)
    assert not (await diagnose_rubric(None, mended, SESSIONS)).findings


async def test_repair_gap_adds_an_item_that_fails_no_row_alone(gateway, provider):
    provider.script(flawed(("missing_criteria", "")), {"problem_1": parts("The user gave consent")})
    mended = await repair(gateway, await diagnosed(gateway, *SOUND_ITEMS))
    added = mended.items[-1]
    assert (mended.items[:-1], added.text, added.kills) == (SOUND_ITEMS, "The user gave consent.", False)
    assert added.weight < mended.fail_at


@pytest.mark.parametrize("reply", [{"problem_1": []}, {"problem_1": parts("word " * 99)}, "no JSON"])
async def test_repair_unusable_reply_keeps_the_item_and_books_the_cost(gateway, provider, reply):
    rubric = await diagnosed(gateway, *SOUND_ITEMS, VAGUE)
    provider.script(reply, reply)
    mended = await repair(gateway, rubric)
    assert mended.items == rubric.items
    assert mended.provenance.cost > 0


async def test_repair_full_rubric_never_outgrows_the_limit(gateway, provider):
    fillers = [checked(f"f{n}", "contains", phrases=[f"zz{n}"], never=True) for n in range(6)]
    rubric = await diagnosed(gateway, *SOUND_ITEMS, *fillers, VAGUE)
    provider.script({"problem_1": parts("The agent names the amount", "The user gave consent")})
    assert len((await repair(gateway, rubric)).items) == 15
