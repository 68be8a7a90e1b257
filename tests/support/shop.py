"""Sessions of a small, well-behaved shop agent, and short ways to write rows and rubrics."""

import random

from msgspec.structs import replace

from rubricstream.grading import RubricSet
from rubricstream.rows import Row
from rubricstream.rubrics.model import Item, Rubric
from rubricstream.sessions import Session
from rubricstream_synthesizer.mining import Miner

SURNAMES = ("Okafor", "Lindqvist", "Tanaka")


def call(action, arguments=None, response="done", success=True, tool=None):
    return Row("", "", "shop", action, tool=tool or action, arguments=arguments, response=response, success=success)


def user(text):
    return Row("", "", "shop", "message", role="user", response=text)


def reply(text):
    return Row("", "", "shop", "reply", response=text)


def session(*rows, name="s", **flags):
    return Session(
        "shop", name, [replace(row, id=f"{name}-{at}", session_id=name) for at, row in enumerate(rows)], **flags
    )


def rubric(action, *checks, roles=None, **item_fields):
    items = [Item(id=f"item-{at}", text="It holds.", check=check, **item_fields) for at, check in enumerate(checks)]
    return Rubric(agent="shop", action=action, version=1, items=items, roles=roles or {})


def refund_rows(number):
    """The user asks; the agent lists their orders, opens two, asks, and refunds the delivered one."""
    rng = random.Random(number)
    customer, order, other, product = (str(rng.randrange(10**7, 10**8)) for _ in range(4))
    surname, amount = rng.choice(SURNAMES), rng.randrange(20, 90)
    opened = {"order_id": order, "product_id": product, "status": "delivered", "total": amount}
    arguments = {
        "order_id": order,
        "amount": amount,
        "reason": rng.choice(["damaged", "late"]),
        "date": f"2026-11-{rng.randrange(10, 29)}",
        "apellido": surname,
    }
    return [
        user(f"I am {surname}, customer {customer}. Please refund my order."),
        call("list_orders", {"customer_id": customer}, {"customer_id": customer, "orders": [other, order]}),
        call("get_order", {"order_id": other}, opened | {"order_id": other, "status": "pending"}),
        call("get_order", {"order_id": order}, opened),
        reply(f"Shall I refund ${amount} for order {order}?"),
        user("Yes."),
        call("refund_order", arguments, {"order_id": order, "status": "refunded"}),
        reply("The refund is on its way."),
    ]


REFUND = 6
"""The place of the refund among `refund_rows`."""


def refunds(count, start=0):
    return [session(*refund_rows(number), name=f"s{number}") for number in range(start, start + count)]


def mined(sessions):
    miner = Miner(sessions)
    return RubricSet(
        Rubric(agent="shop", action=action, version=1, items=miner.items(action), roles=miner.roles)
        for action in (*miner.roles, None)
    )
