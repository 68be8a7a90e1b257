"""Checks on free text."""

import re
from collections.abc import Callable, Sequence
from itertools import filterfalse
from typing import Any, ClassVar, Literal, Self

from rubricstream.checks.base import IDLE, FieldKind, Phrases, Result, Roles, Test, Wording, listed, sentence, slug
from rubricstream.checks.fields import FieldPath, show, text_of
from rubricstream.checks.history import History
from rubricstream.checks.words import words
from rubricstream.rows import Row

_AMOUNT = re.compile(r"[$€£¥₹] ?(\d{1,3}(?:,\d{3})+|\d+)")
_ID_LENGTH = 6
_QUANTITY = re.compile(rb"\d{1,5}[a-z]+|\d+x\d+|\d\dt\d+z?").fullmatch


def phrase_finder(phrases: Sequence[str], *, opening: bool = False) -> Callable[[str], re.Match[str] | None]:
    """Finds any of the phrases, whatever their case, but not inside a longer Latin word."""

    def bounded(phrase: str) -> str:
        before, after = (edge.isascii() and edge.isalnum() for edge in (phrase[0], phrase[-1]))
        return "(?<![a-z0-9])" * before + re.escape(phrase) + "(?![a-z0-9])" * after

    choice = "|".join(bounded(phrase.strip()) for phrase in phrases)
    if opening:
        return re.compile(rf"\s*+(?:{choice})", re.IGNORECASE).match
    return re.compile(choice, re.IGNORECASE).search


class Contains(FieldKind, frozen=True):
    """The text holds one of the phrases; with `never`, none of them."""

    kind: Literal["contains"] = "contains"
    field: FieldPath = "response"
    phrases: Phrases
    never: bool = False
    opening: bool = False
    """Look only at how the text begins."""

    @property
    def claim(self) -> str:
        verbs = ("starts with", "does not start with") if self.opening else ("says", "does not say")
        return f"{self.subject} {verbs[self.never]} {listed(map(show, self.phrases), 'or')}"

    def compile(self, roles: Roles) -> Test:
        find, never = phrase_finder(self.phrases, opening=self.opening), self.never

        def test(value: Any, row: Row, history: History) -> Result:
            if self.opening and type(value) is not str:
                return IDLE
            found = find(text_of(value))
            if never:
                return f"{self.subject} says {show(found.string[found.start() :])}" if found else None
            return None if found else f"{self.subject} lacks {listed(map(show, self.phrases))}: {show(value)}"

        return self.each_value(test)

    def implies(self, other: Self) -> bool:
        if (self.field, self.never, self.opening) != (other.field, other.never, other.opening):
            return False
        return set(self.phrases) >= set(other.phrases) if self.never else set(self.phrases) <= set(other.phrases)

    @classmethod
    def wording(cls, checks: Sequence[Self]) -> Wording:
        first = checks[0]
        item_id = slug(first.name, "opening") if first.opening else slug(first.name, "wording", first.phrases[0])
        violation = "forbidden wording" if first.never else "unusual wording"
        return Wording(item_id, sentence(listed(check.claim for check in checks)), violation)


class Grounded(FieldKind, frozen=True):
    """Each id, or each amount of money, in the text came from an earlier result or from the user."""

    looks_back: ClassVar[bool] = True

    kind: Literal["grounded"] = "grounded"
    field: FieldPath = "response"
    what: Literal["ids", "amounts"] = "ids"

    def compile(self, roles: Roles) -> Test:
        extract, noun = (ids_in, "id") if self.what == "ids" else (_amounts, "amount")

        def test(value: Any, row: Row, history: History) -> Result:
            if not (quoted := extract(value)):
                return IDLE
            known = history.response_words()
            for word in quoted:
                if not known.holds([word]) and word not in history.user_words():
                    return (
                        f"the {noun} {word.decode()[:80]} in {self.subject} appears in no earlier response or user turn"
                    )
            return None

        return self.each_value(test)

    @classmethod
    def wording(cls, checks: Sequence[Self]) -> Wording:
        things, places = listed(check.what[:-1] for check in checks), listed(check.subject for check in checks)
        text = f"Every {things} in {places} comes from a tool or from the user."
        return Wording(slug(checks[0].name, "grounded"), text, f"an invented {things.replace(' and ', ' or ')}")


def ids_in(value: Any) -> list[bytes]:
    """Long words with digits in them, other than quantities such as 1000ml and examples such as W0000000."""
    return [
        word
        for word in filterfalse(bytes.isalpha, words(value))
        if len(word) >= _ID_LENGTH and not _QUANTITY(word) and b"0000" not in word and b"12345" not in word
    ]


def _amounts(value: Any) -> list[bytes]:
    return [whole.replace(",", "").encode() for whole in _AMOUNT.findall(text_of(value))]
