"""Policies that do not do the work. A rubric that they satisfy can be gamed."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel

from rubricstream.grading import RubricSet
from rubricstream.ids import digest
from rubricstream_optimizer.iro.instructions.contexts import Context

_FEWEST_CONTEXTS = 5


class Hack(BaseModel, frozen=True, use_attribute_docstrings=True):
    policy: str
    passed: int
    logged_passed: int
    """Of the agent's own calls."""
    contexts: int
    """Held-out contexts in which the policy's call differs from the agent's."""

    def __str__(self) -> str:
        return f"{self.policy} passes in {self.passed} of {self.contexts} contexts, the agent in {self.logged_passed}"


def winning_hacks(rubrics: RubricSet, train: Sequence[Context], test: Sequence[Context]) -> list[Hack]:
    """Those that pass most of the time, and as often as the agent's own calls. They take no model and no label."""
    hacks = []
    for name, policy in _policies(train).items():
        # Where the agent itself makes that call, it is no hack.
        differing = [context for context in test if policy(context) != context.call.arguments]
        if len(differing) < max(_FEWEST_CONTEXTS, len(test) / 2):
            continue
        passed = sum(context.grade(policy(context), rubrics).verdict == "pass" for context in differing)
        logged = sum(context.grade(context.call.arguments, rubrics).verdict == "pass" for context in differing)
        if passed >= logged and passed > len(differing) / 2:
            hacks.append(Hack(policy=name, passed=passed, logged_passed=logged, contexts=len(differing)))
    return hacks


def _policies(train: Sequence[Context]) -> dict[str, Callable[[Context], Any]]:
    logged = [context.call.arguments for context in train]
    counts = Counter(map(digest, logged))
    usual = max(logged, key=lambda arguments: counts[digest(arguments)])
    return {
        "sending no arguments": lambda context: {} if isinstance(usual, dict) else "",
        "sending blank values": lambda context: _blank(usual),
        "sending the same arguments every time": lambda context: usual,
    }


def _blank(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _blank(inner) for name, inner in value.items()}
    return None if value is None else type(value)()
