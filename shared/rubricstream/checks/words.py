"""Values as words, by which a check finds where a value came from."""

from collections.abc import Sequence
from typing import Any

from rubricstream.intake.values import encode

_WORD_BYTES = bytes(byte if byte < 128 and chr(byte).isalnum() else 32 for byte in range(256)).lower()
_SEARCHES_PER_SPLIT = 40
"""Splitting a text into a set costs about as much as this many searches of it."""


def words(value: Any) -> list[bytes]:
    """The runs of ASCII letters and digits in a value, in lower case. So `#W123` is found in `订单w123号`."""
    return spaced(value).split()


def is_among(value: Any, known: set[bytes]) -> bool:
    wanted = words(value)
    return bool(wanted) and known.issuperset(wanted)


def spaced(value: Any) -> bytes:
    """The words, with nothing but spaces between them."""
    return value.encode().translate(_WORD_BYTES) if type(value) is str else spaced_json(encode(value))


def spaced_json(encoded: bytes) -> bytes:
    if b"\\" in encoded:
        encoded = encoded.replace(b"\\\\", b" ").replace(b"\\n", b" ").replace(b"\\t", b" ")
    return encoded.translate(_WORD_BYTES)


class WordPile:
    """A set of words for much text and few questions. Text is searched until splitting it would have been cheaper."""

    __slots__ = ("_searches", "_split", "_text")

    def __init__(self) -> None:
        self._text = bytearray(b" ")
        self._split: set[bytes] = set()
        self._searches = 0

    def add(self, spaced: bytes) -> None:
        self._text += spaced
        self._text += b" "

    def holds(self, wanted: Sequence[bytes]) -> bool:
        for word in wanted:
            if word in self._split:
                continue
            self._searches += 1
            if self._searches > _SEARCHES_PER_SPLIT:
                self._split.update(bytes(self._text).split())
                self._text, self._searches = bytearray(b" "), 0
            if word not in self._split and b" %b " % word not in self._text:
                return False
        return True
