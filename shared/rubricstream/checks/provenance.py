"""Checks on where a value came from."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from rubricstream.checks.base import IDLE, FieldKind, Name, Result, Roles, Test, Wording, listed, sentence
from rubricstream.checks.fields import show
from rubricstream.checks.history import History
from rubricstream.checks.words import words
from rubricstream.rows import Row


class Sourced(FieldKind, frozen=True):
    """The value was not invented: each of its words came from the user or from an earlier result."""

    looks_back: ClassVar[bool] = True

    kind: Literal["sourced"] = "sourced"
    part: Literal["whole", "domain"] = "whole"
    """`domain` looks only at what follows the @ of an email address."""
    user: bool = True
    responses: bool = True
    keys: tuple[Name, ...] = Field(default=(), max_length=5)
    """If this or `actions` is given, only values that a response held under one of these keys count..."""
    actions: tuple[Name, ...] = Field(default=(), max_length=5)
    """...or that one of these actions returned."""

    @model_validator(mode="after")
    def _has_source(self) -> Self:
        if not self.responses and (self.keys or self.actions or not self.user):
            raise ValueError("with `responses` off, `user` must be on, and `keys` and `actions` empty")
        return self

    @property
    def narrow(self) -> bool:
        return bool(self.keys or self.actions)

    @property
    def what(self) -> str:
        return f"the domain of {self.name}" if self.part == "domain" else self.subject

    def compile(self, roles: Roles) -> Test:
        keys, actions, user = self.keys, self.actions, self.user
        anywhere, domain = self.responses and not self.narrow, self.part == "domain"

        def test(value: Any, row: Row, history: History) -> Result:
            if type(value) not in (str, int):
                return IDLE
            if not (wanted := words(str(value).rpartition("@")[2] if domain else value)):
                return IDLE
            for key in keys:
                if history.field_words(key).issuperset(wanted):
                    return None
            for action in actions:
                if history.response_words(action).holds(wanted):
                    return None
            if user and history.user_words().issuperset(wanted):
                return None
            if anywhere and history.response_words().holds(wanted):
                return None
            return f"{self.what} {show(value)} {self._absence(history, value, wanted)}"

        return self.each_value(test)

    def _absence(self, history: History, value: str | int, wanted: list[bytes]) -> str:
        if not self.responses:
            return "is nothing that the user said"
        if self.narrow and history.response_words().holds(wanted):
            places = [*(f"as {key}" for key in self.keys), *(f"from {action}" for action in self.actions)]
            return f"appears in an earlier response, but never {listed(places, 'or')}"
        if not (self.user and history.turns):
            return "appears in no earlier response"
        may_be_mailbox = str(value).islower() and history.user_words().issuperset([b"redacted", b"email"])
        return "appears in no earlier response and no user turn" + ", unless in a redacted address" * may_be_mailbox

    def implies(self, other: Self) -> bool:
        if self.field != other.field or self.part not in ("whole", other.part) or self.user > other.user:
            return False
        if not self.responses or (other.responses and not other.narrow):
            return True
        return self.narrow and set(self.keys) <= set(other.keys) and set(self.actions) <= set(other.actions)

    @classmethod
    def wording(cls, checks: Sequence[Self]) -> Wording:
        sources = ["the user"] if any(check.user for check in checks) else []
        if any(check.responses for check in checks):
            narrow = all(check.narrow for check in checks)
            sources.append("the matching field of an earlier response" if narrow else "an earlier response")
        names = listed(check.what for check in checks)
        text = sentence(f"{names} {'comes' if len(checks) == 1 else 'come'} from {listed(sources, 'or')}")
        return Wording(f"{checks[0].side}s-sourced", text, "an invented or mixed-up value")
