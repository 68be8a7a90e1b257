"""The environment in which a model writes an agent's calls, and a published rubric is the hidden judge."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from rubricstream.grading import RubricSet
from rubricstream.ids import digest
from rubricstream.intake import holds_stand_in
from rubricstream.iro import Budget, Environment, Label
from rubricstream.llm.prompts import quote, render, size
from rubricstream.rubrics.model import Rubric
from rubricstream_optimizer.iro.instructions.contexts import Context
from rubricstream_optimizer.iro.models import Models

_FEWEST_TOKENS, _MOST_TOKENS = 60, 1500
_FENCE = re.compile(r"```(?:\w*\n)?(.*?)```", re.DOTALL)
_TOKEN = re.compile(r"\w[\w@.+-]*\w")
_USUAL_SHARE = 0.2
"""A value that is an argument in more than this share of sessions belongs to the tool, not to a person or record."""


class Calls(Environment[str, Context, str]):
    """A sample scores 1 if the call would pass, and 0 if it would fail."""

    baseline = ""

    def __init__(
        self, budget: Budget, models: Models, rubric: Rubric, train: Sequence[Context], test: Sequence[Context]
    ) -> None:
        super().__init__(budget, train, test)
        self._models, self._action = models, rubric.action
        self.rubrics = RubricSet([rubric])
        self.task = render(Path(__file__).with_name("task.j2"), action=rubric.action)
        logged = [context.call.arguments for context in train]
        self._fields = list(dict.fromkeys(name for each in logged if isinstance(each, dict) for name in each))
        self._max_tokens = min(_MOST_TOKENS, max(_FEWEST_TOKENS, *(size(quote(each)) for each in logged)))

    async def generate(self, policy: str, assignment: Context) -> str:
        template = Path(__file__).with_name("system.j2")
        system = render(template, action=self._action, fields=self._fields, instruction=policy)
        return await self._models.write(system, str(assignment), self._max_tokens)

    async def judge(self, assignment: Context, output: str) -> Label | None:
        verdict = assignment.grade(arguments_in(output), self.rubrics)
        if verdict.verdict == "unmeasured":
            return None
        return Label(float(verdict.verdict == "pass"), "; ".join(failure.reason for failure in verdict.failed))

    def label_key(self, assignment: Context, output: str) -> str:
        return digest(assignment.session.key, assignment.call.id, output)

    def objection(self, policy: str) -> str | None:
        if holds_stand_in(policy) or not self._particulars.isdisjoint(_TOKEN.findall(policy.casefold())):
            return "It names a value of one person or record."
        return None

    @cached_property
    def _particulars(self) -> set[str]:
        """Rare tokens of the sessions that look like ids, dates or addresses, and rare one-word arguments."""
        seen: Counter[str] = Counter()
        for context in self.train:
            rows = [*context.earlier, context.call]
            tokens = _TOKEN.findall(quote([[row.arguments, row.response] for row in rows]).casefold())
            marked = {token for token in tokens if len(token) > 4 and re.search(r"[\d@]", token)}
            values = re.findall(r':"(\w{4,})"', quote(context.call.arguments))
            seen.update(marked | {value.casefold() for value in values if not value.islower()})
        return {token for token, count in seen.items() if count <= max(1, _USUAL_SHARE * len(self.train))}


def arguments_in(output: str) -> Any:
    """As in a row, text that holds JSON is that JSON. Other text stands as it is, and the rubric decides."""
    fenced = _FENCE.search(output)
    text = fenced[1].strip() if fenced else output
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text
