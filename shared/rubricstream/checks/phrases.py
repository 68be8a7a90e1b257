"""Text as the words and word pairs that a `count` check can look for."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

_CJK = "\u3040-\u30ff\u3400-\u9fff"
# A path, an address or a flag is one token, so that no phrase holds part of one. Other signs end a phrase.
_TOKEN = re.compile(rf"[{_CJK}]|-{{0,2}}[^\W{_CJK}]+(?:['./@-][^\W{_CJK}]+)*|[^\w\s]|\n")
_ASCII_TOKEN = re.compile(r"\w++(?:['./@-]\w++)*+|--?\w++(?:['./@-]\w++)*+|[^\w\s\x1c-\x1f]|\n", re.ASCII)
"""The same for ASCII text, in less than half the time."""
# What a long text says of how things went stands at its two ends.
_EDGE = 1500
_SHORT_VALUE = 40


def leaves(value: Any) -> Iterator[tuple[str, Any]]:
    """Each plain value in a JSON value, with the nearest key above it."""
    pending = [("", value)]
    for key, each in pending:
        if type(each) is dict:
            pending += each.items()
        elif type(each) is list:
            pending += [(key, inner) for inner in each]
        elif each is not None:
            yield key, each


def plain_text(value: Any) -> str:
    """A value's text, a line for each part. A short value follows its key, as in "status pending"."""
    if type(value) is not str:
        texts = ((key, str(each)) for key, each in leaves(value))
        value = "\n".join(f"{key} {text}" if len(text) <= _SHORT_VALUE else text for key, text in texts)
    text: str = value if len(value) <= 2 * _EDGE else f"{value[:_EDGE]}\n{value[-_EDGE:]}"
    return text.replace("\u2019", "'")


def tokens(text: str) -> list[str]:
    return (_ASCII_TOKEN if text.isascii() else _TOKEN).findall(text)


def normal(text: str) -> str:
    """One text says another if its normal form holds the other's."""
    return f" {' '.join(tokens(text.lower()))} "


class Phrase(NamedTuple):
    text: str
    """In normal form."""
    hint: str
    """Its longest token. Text without this need not be put into normal form."""


@lru_cache(maxsize=4096)
def phrase_of(words: str) -> Phrase:
    return Phrase(normal(words), max(tokens(words.lower()), key=len, default=""))
