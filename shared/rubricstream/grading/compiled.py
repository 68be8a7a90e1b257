"""Rubrics made ready to run, and the rule that turns breaches into a verdict."""

import math
from collections.abc import Iterable, Iterator, Sequence

from rubricstream.checks import History, compile_check, scope_of
from rubricstream.checks.base import IDLE, Test
from rubricstream.checks.count import Mined
from rubricstream.rows import Row
from rubricstream.rubrics.model import Item, Rubric
from rubricstream.verdicts import Failure, Outcome, Verdict


def risk_of(bias: float, breached: Iterable[Item]) -> float:
    log_odds = bias + sum(item.weight for item in breached)
    return round((1 + math.tanh(log_odds / 2)) / 2, 6)


def fails(breached: Iterable[Item], fail_at: float) -> bool:
    faults = [item for item in breached if item.kind == "fault"]
    return any(item.kills for item in faults) or sum(item.weight for item in faults) >= fail_at


def decide(rubric: Rubric, breached: Sequence[Item], *, measured: bool) -> tuple[Outcome, float | None]:
    if not (measured or breached):
        return "unmeasured", None
    return "fail" if fails(breached, rubric.fail_at) else "pass", risk_of(rubric.bias, breached)


class CompiledRubric:
    def __init__(self, rubric: Rubric) -> None:
        self.rubric = rubric
        self.items = {item.id: item for item in rubric.items if item.enabled}
        self.umbrella = next((item for item in self.items.values() if isinstance(item.check, Mined)), None)
        """The item through which, once labels have weighed them, all mined items count."""
        scope = "session" if rubric.action is None else "row"
        self._tests: list[tuple[Item, Test]] = []
        self._early_tests: list[tuple[Item, Test]] = []
        for item in self.items.values():
            if item.check is not None and scope_of(item.check) == scope:
                self._tests.append((item, compile_check(item.check, rubric.roles)))
                if not item.check.needs_response:
                    self._early_tests.append(self._tests[-1])
        self._waiting = self._left_out(self._tests)
        self._early_waiting = self._left_out(self._early_tests)
        self._base_risk = risk_of(rubric.bias, ())

    def _left_out(self, tests: list[tuple[Item, Test]]) -> tuple[str, ...]:
        tested = {item.id for item, _ in tests}
        return tuple(item_id for item_id in self.items if item_id not in tested)

    def grade(self, row: Row, history: History, *, made: bool = True) -> Verdict:
        """The verdict of this rubric's items alone. Before a call is `made`, those that need its response wait."""
        tests, waiting = (self._tests, self._waiting) if made else (self._early_tests, self._early_waiting)
        breaches: list[tuple[Item, str]] = []
        for item, test in tests:
            found = test(row, history)
            if found is None or found is IDLE:
                continue
            if isinstance(found, str):
                breaches.append((item, found))
            else:
                waiting += (item.id,)
        measured = len(waiting) < len(self.items)
        verdict = Verdict(
            id=row.id,
            session_id=row.session_id,
            agent=row.agent,
            action=row.action,
            rubric_version=self.rubric.version,
            verdict="pass",
            risk=self._base_risk,
            failed=(),
            unmeasured=waiting,
        )
        if breaches or not measured:
            verdict.verdict, verdict.risk = decide(self.rubric, [item for item, _ in breaches], measured=measured)
            verdict.failed = tuple(Failure(item.id, reason) for item, reason in breaches if item.kind == "fault")
            verdict.context = tuple(Failure(item.id, reason) for item, reason in breaches if item.kind == "context")
        return verdict


class RubricSet:
    """The rubrics in force. Each is compiled when it is first needed."""

    def __init__(self, rubrics: Iterable[Rubric] = ()) -> None:
        self._rubrics = {(rubric.agent, rubric.action): rubric for rubric in rubrics}
        self._compiled: dict[tuple[str, str | None], CompiledRubric] = {}

    def __iter__(self) -> Iterator[Rubric]:
        return iter(self._rubrics.values())

    def __len__(self) -> int:
        return len(self._rubrics)

    def get(self, agent: str, action: str | None) -> Rubric | None:
        return self._rubrics.get((agent, action))

    def compiled(self, agent: str, action: str | None) -> CompiledRubric | None:
        found = self._compiled.get((agent, action))
        if found is None and (rubric := self.get(agent, action)) is not None:
            found = self._compiled[agent, action] = CompiledRubric(rubric)
        return found
