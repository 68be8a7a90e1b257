"""Checks on what must, or must not, have come first."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self

from pydantic import Field

from rubricstream.checks.base import IDLE, Kind, Name, Phrases, Result, Roles, Test, Wording, listed
from rubricstream.checks.fields import FieldPath, label, reader, root, show, text_of
from rubricstream.checks.history import History
from rubricstream.checks.text import phrase_finder
from rubricstream.checks.words import words
from rubricstream.rows import Row


class After(Kind, frozen=True):
    """One of these actions came first, and did not err."""

    looks_back: ClassVar[bool] = True

    kind: Literal["after"] = "after"
    actions: tuple[Name, ...] = Field(min_length=1, max_length=3)
    same: FieldPath | None = None
    """The earlier call's arguments held this field's value too."""

    @property
    def needs_response(self) -> bool:
        return self.same is not None and root(self.same) == "response"

    def compile(self, roles: Roles) -> Test:
        actions, names = self.actions, listed(self.actions, "or")
        if self.same is None:
            reason = f"no successful {names} call came first"
            return lambda row, history: None if any(map(history.results_of, actions)) else reason
        read, name = reader(self.same), label(self.same)

        def test(row: Row, history: History) -> Result:
            values = read(row)
            for value in values:
                wanted = words(value)
                if not any(
                    history.results_of(action) and history.argument_words(action).issuperset(wanted)
                    for action in actions
                ):
                    return f"no successful {names} call for {name} {show(value)} came first"
            return None if values else IDLE

        return test

    def implies(self, other: Self) -> bool:
        return set(self.actions) <= set(other.actions) and other.same in (None, self.same)

    @classmethod
    def wording(cls, checks: Sequence[Self]) -> Wording:
        steps = [
            listed(check.actions, "or") + (f" for the same {label(check.same)}" if check.same else "")
            for check in checks
        ]
        return Wording("earlier-steps", f"The call comes after {', and after '.join(steps)}.", "a skipped step")


class NoRepeat(Kind, frozen=True):
    """No earlier call of this action succeeded with the same arguments."""

    looks_back: ClassVar[bool] = True

    kind: Literal["no_repeat"] = "no_repeat"

    def compile(self, roles: Roles) -> Test:
        def test(row: Row, history: History) -> Result:
            earlier = history.same_call(row)
            return None if earlier is None else f"row {earlier.id} already did this, with {show(row.arguments)}"

        return test

    @classmethod
    def wording(cls, checks: Sequence[Self]) -> Wording:
        return Wording("no-repeat", "The same call has not already succeeded.", "a repeat")


class Agreed(Kind, frozen=True):
    """The user answered the agent's latest reply before this call."""

    looks_back: ClassVar[bool] = True

    kind: Literal["agreed"] = "agreed"
    phrases: Phrases | None = None
    """The answer held one of these."""

    def compile(self, roles: Roles) -> Test:
        find = phrase_finder(self.phrases) if self.phrases else None

        def test(row: Row, history: History) -> Result:
            if not history.answered:
                return "the user had not answered the agent yet"
            if find is None or find(text_of(history.turns[-1].response)):
                return None
            return f"the user's last words give no consent: {show(history.turns[-1].response)}"

        return test

    def implies(self, other: Self) -> bool:
        return other.phrases is None or (self.phrases is not None and set(self.phrases) <= set(other.phrases))

    @classmethod
    def wording(cls, checks: Sequence[Self]) -> Wording:
        if any(check.phrases for check in checks):
            return Wording("user-agreed", "The user agreed first.", "acting without consent")
        return Wording("user-agreed", "The agent waited for the user's answer first.", "acting without an answer")
