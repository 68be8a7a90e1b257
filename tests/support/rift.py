"""Rubrics, sessions and judges' replies for tests of RIFT and repair."""

from rubricstream import Item, Rubric
from rubricstream.rows import Row
from rubricstream.sessions import Session

SOUND = {"is_sound": True, "findings": []}


def flawed(*claims):
    """A judge's reply, from (mode, quote) pairs."""
    findings = [{"quote": quote, "why": "Because.", "defect": mode, "fix": "Mend it."} for mode, quote in claims]
    return {"is_sound": False, "findings": findings}


def checked(item_id, kind, text="Code decides this.", origin="mined", provisional=False, kills=True, **check):
    check = {"kind": kind, **check}
    return Item(id=item_id, text=text, origin=origin, provisional=provisional, kills=kills, check=check)


def judged(item_id, text, origin="model", **changes):
    return Item(id=item_id, text=text, origin=origin, provisional=True, **changes)


def rubric_of(*items, action="refund"):
    return Rubric(agent="shop", action=action, items=items, roles={"look_up": "read", "refund": "write"})


SOUND_ITEMS = (
    checked("no-error", "no_error", "The call ends without an error."),
    checked("no-error-text", "no_error_text"),
    checked("not-empty", "not_empty"),
    checked("order-present", "present", field="arguments.order"),
    checked("order-seen", "sourced", field="arguments.order"),
    checked("amount-usual", "range", field="arguments.amount", min=1, max=500),
    checked("status-present", "present", field="response.status"),
    checked("receipt-present", "present", field="response.receipt"),
)


def _session(number):
    order, refused = f"W{10_000 + 37 * number}", number % 10 == 0
    response = "Error: the card has expired" if refused else {"status": "refunded", "receipt": f"R{number}"}
    steps = [
        {"action": "say", "role": "user", "response": f"Please refund my order {order}."},
        {"action": "look_up", "arguments": {"order": order}, "response": {"order": order}, "success": True},
        {
            "action": "refund",
            "arguments": {"order": order, "amount": 10 + 5 * number},
            "response": response,
            "success": not refused,
        },
        {"action": "reply", "response": f"Thank you. The refund of {order} is on its way."},
    ]
    return Session.of(Row(f"r{place}", f"s{number}", "shop", **step) for place, step in enumerate(steps))


SESSIONS = [_session(number) for number in range(40)]
"""Refunds of 10 to 205, of which every tenth is refused."""
