from rubricstream.checks import implies, parts
from rubricstream_optimizer.loosening import loosen
from tests.support.shop import call, refunds, rubric, session

SESSIONS = refunds(20)
HAS_REASON = {"kind": "present", "field": "arguments.reason"}
HAS_NOTE = {"kind": "present", "field": "arguments.note"}
SMALL = {"kind": "range", "field": "arguments.amount", "max": 50}


def draft(*checks, **fields):
    return rubric("refund_order", *checks, **{"origin": "mined", "provisional": True} | fields)


def test_loosen_widens_a_range_and_then_has_nothing_to_gain():
    before = draft(SMALL)
    after = loosen(before, SESSIONS)
    assert implies(before.items[0].check, after.items[0].check)
    assert str(after.items[0].check.max) in after.items[0].text
    assert loosen(after, SESSIONS) is None


def test_loosen_drops_only_the_failing_part():
    (item,) = loosen(draft({"kind": "all", "checks": [HAS_REASON, HAS_NOTE]}, HAS_NOTE), SESSIONS).items
    assert (item.id, item.text) == ("item-0", "The call gives reason.")
    assert [check.field for check in parts(item.check)[1]] == ["arguments.reason"]


def test_loosen_leaves_established_items_and_a_persons_alone():
    assert loosen(draft(SMALL, provisional=False), SESSIONS) is None
    assert loosen(draft(SMALL, origin="person"), SESSIONS) is None


def test_loosen_learns_nothing_from_calls_that_erred():
    refused = [session(call("refund_order", {"amount": 99}, success=False), name=name) for name in "abc"]
    assert loosen(draft(SMALL), refused) is None
