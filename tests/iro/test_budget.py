import asyncio
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rubricstream.errors import TryLater
from rubricstream.iro import Budget, Environment, Label, NoOutput, OutOfLabels
from rubricstream.store import Store, purchases
from rubricstream.store.purchases import StoredLedger


class Judge:
    def __init__(self, label=Label(0.0, "why")):  # noqa: B008
        self.label, self.calls = label, 0

    async def __call__(self):
        self.calls += 1
        await asyncio.sleep(0)
        if isinstance(self.label, Exception):
            raise self.label
        return self.label


class Sums(Environment):
    """The policy is a number, and the judge likes large sums."""

    async def generate(self, policy, assignment):
        if assignment == "mute":
            raise NoOutput("nothing came")
        if assignment == "away":
            raise TryLater("the model is away")
        return policy + assignment

    async def judge(self, assignment, output):
        await asyncio.sleep(0)
        return None if output < 0 else Label(output)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 6), st.lists(st.tuples(st.sampled_from("abcdefgh"), st.booleans()), max_size=20))
def test_buy_in_parallel_never_gives_more_labels_than_the_limit(limit, orders):
    budget, good = Budget(limit), Judge()

    async def buy_all():
        buys = (budget.buy(key, good if works else Judge(None)) for key, works in orders)
        return await asyncio.gather(*buys, return_exceptions=True)

    results = asyncio.run(buy_all())
    given_out = {key for (key, _), result in zip(orders, results, strict=True) if isinstance(result, Label)}
    assert given_out == set(budget.labels())
    assert good.calls == budget.used == len(given_out) <= limit


async def test_buy_of_a_stored_label_is_free_even_when_the_budget_is_spent(store):
    judge = Judge()
    await Budget(1, StoredLedger(store, "job")).buy("a", judge)
    again = Budget(1, StoredLedger(store, "job"))
    assert (await again.buy("a", judge), judge.calls, again.left) == (judge.label, 1, 0)
    with pytest.raises(OutOfLabels):
        await again.buy("b", judge)
    assert Budget(1, StoredLedger(store, "other")).left == 1


@pytest.mark.parametrize("failure", [None, Label(math.nan), Label(math.inf), TryLater("down")])
async def test_buy_with_a_failed_judging_gives_no_label_and_costs_none(store, failure):
    budget = Budget(1, StoredLedger(store, "job"))
    with suppress(TryLater):
        assert await budget.buy("a", Judge(failure)) is None
    assert budget.left == 1


def test_reserve_from_many_connections_stops_at_the_limit(database_url):
    def reserve(store, key):
        with suppress(OutOfLabels):
            Budget(5, StoredLedger(store, "job")).reserve(str(key))
            return True

    with closing(Store(database_url)) as one, closing(Store(database_url)) as two, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(reserve, [one, two] * 12, range(24))).count(True) == 5


CRASH = """
import asyncio, os, sys
from rubricstream.iro import Budget
from rubricstream.store import Store
from rubricstream.store.purchases import StoredLedger
asyncio.run(Budget(1, StoredLedger(Store(sys.argv[1]), "job")).buy("a", lambda: os._exit(9)))
"""


async def test_buy_after_a_crash_in_the_judge_counts_that_label_once():
    url = "sqlite:///crash.sqlite"
    assert (await asyncio.to_thread(subprocess.run, [sys.executable, "-c", CRASH, url])).returncode == 9
    with closing(Store(url)) as store:
        budget = Budget(1, StoredLedger(store, "job"))
        with pytest.raises(OutOfLabels):
            await budget.buy("b", Judge())
        assert await budget.buy("a", Judge()) == Label(0.0, "why")


def test_prune_forgets_idle_accounts_whole_or_not_at_all(store):
    for account, key, time in [("idle", "a", 1), ("busy", "a", 1), ("busy", "b", 9)]:
        StoredLedger(store, account, lambda time=time: time).book(key, Label(1), 5)
    with store.write() as db:
        purchases.prune(db, before=5)
    assert [len(StoredLedger(store, account).bookings()) for account in ("idle", "busy")] == [0, 2]


async def test_train_eval_larger_than_the_budget_keeps_what_it_paid_for():
    environment = Sums(Budget(2), [1, 2, 3], [7])
    result = await environment.train_eval(10, environment.train)
    assert (result.scores, result.out_of_labels, environment.budget.used) == ([11, 12], True, 2)


async def test_train_eval_with_failures_scores_none_of_them():
    environment = Sums(Budget(9), [4, -5, "mute", 2], [7])
    result = await environment.train_eval(0, environment.train)
    assert (result.mean, result.coverage, environment.budget.used) == (3, 0.5, 2)


async def test_train_eval_in_an_outage_raises_and_keeps_the_other_labels():
    environment = Sums(Budget(9), ["away", 1, 2], [7])
    with pytest.raises(TryLater):
        await environment.train_eval(0, environment.train)
    assert len(environment.budget.labels()) == 2


async def test_final_eval_uses_the_test_split_and_no_label():
    assert (await Sums(Budget(0), [1], [7, 8]).final_eval(1)).scores == [8, 9]
