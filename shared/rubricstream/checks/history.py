"""What came earlier in a session. Each index is built when a check first asks, and reads each row once."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from rubricstream.checks.errors import erred, is_reply
from rubricstream.checks.words import WordPile, spaced, spaced_json, words
from rubricstream.intake.values import encode
from rubricstream.rows import Row

Index = TypeVar("Index")

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def objects_in(value: Any) -> Iterator[dict[str, Any]]:
    """Every object in a JSON value, outermost first."""
    pending = [value]
    for each in pending:
        if type(each) is dict:
            yield each
            pending += [inner for inner in each.values() if type(inner) in (dict, list)]
        elif type(each) is list:
            pending += each


class History:
    def __init__(self, rows: Iterable[Row] = (), *, cut: bool = False) -> None:
        self.cut = cut
        """Rows are missing, so what is absent here may still have happened."""
        self.rows: list[Row] = []
        self.turns: list[Row] = []
        """What the user said."""
        self.replies: list[Row] = []
        self.calls: list[Row] = []
        self.results: list[Row] = []
        """The calls that did not err. An error that quotes a wrong id is no source for it."""
        self.answered = False
        """Whether the user's latest turn came after a reply, with no reply since."""
        self.worked_out: object = None
        """What a check has made of all rows so far, for the next to use. A new row voids it."""
        self._by_action: dict[str, list[Row]] = {}
        self._indexes: dict[Hashable, list[Any]] = {}
        self._encoded: dict[int, bytes] = {}
        self._judged: tuple[Row | None, bool] = (None, False)
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        if row.role == "user":
            self.turns.append(row)
            self.answered = bool(self.replies)
        elif row.is_context:
            return
        elif is_reply(row):
            self.replies.append(row)
            self.answered = False
        else:
            self.calls.append(row)
            if not self.erred(row):
                self.results.append(row)
                self._by_action.setdefault(row.action, []).append(row)
        self.rows.append(row)
        self.worked_out = None

    def erred(self, row: Row) -> bool:
        """`errors.erred`, worked out once for all the checks of a row."""
        if self._judged[0] is not row:
            self._judged = (row, erred(row))
        return self._judged[1]

    def index(
        self, name: Hashable, rows: list[Row], start: Callable[[], Index], absorb: Callable[[Index, Row], object]
    ) -> Index:
        """The index called `name`, after it has absorbed those of `rows` that it had not yet seen."""
        entry = self._indexes.get(name)
        if entry is None:
            entry = self._indexes[name] = [start(), 0]
        index: Index = entry[0]
        if entry[1] < len(rows):
            for row in rows[entry[1] :]:
                absorb(index, row)
            entry[1] = len(rows)
        return index

    def user_words(self) -> set[bytes]:
        return self.index(("user",), self.turns, set, _absorb_words)

    def response_words(self, action: str | None = None) -> WordPile:
        """The words of all results, or of one action's."""
        rows = self.results if action is None else self.results_of(action)
        return self.index(("responses", action), rows, WordPile, self._absorb_result)

    def argument_words(self, action: str) -> set[bytes]:
        return self.index(("arguments", action), self.results_of(action), set, _absorb_argument_words)

    def field_words(self, key: str) -> set[bytes]:
        """The words that results held under this key, at any depth."""

        def absorb(index: set[bytes], row: Row) -> None:
            if found := self._held(row, key):
                index.update(spaced_json(b" ".join(found)).split())

        return self.index(("field", key), self.results, set, absorb)

    def results_of(self, action: str) -> list[Row]:
        return self._by_action.get(action, [])

    def actions(self) -> list[str]:
        """Those that have had a result."""
        return list(self._by_action)

    def record(self, key: str, value: str | int) -> dict[str, Any] | None:
        """What results last said of the record whose `key` has this value."""

        def file(mentions: dict[bytes, list[Row]], row: Row) -> None:
            for held in set(self._held(row, key)):
                mentions.setdefault(held, []).append(row)

        def absorb(record: dict[str, Any], row: Row) -> None:
            for each in objects_in(row.response):
                if each.get(key) == value and type(each[key]) is type(value):
                    record.update(each)

        mentions: dict[bytes, list[Row]] = self.index(("mentions", key), self.results, dict, file)
        rows = mentions.get(encode(value))
        return (rows and self.index(("record", key, value), rows, dict, absorb)) or None

    def same_call(self, row: Row) -> Row | None:
        """An earlier call with the same arguments that did not err, unless a later one changed that record again."""
        if not (earlier := self.results_of(row.action)):
            return None
        latest: dict[bytes, Row] = self.index(("calls", row.action), earlier, dict, _absorb_call)
        found = latest.get(_target(row))
        return found if found is not None and found.arguments == row.arguments else None

    def _absorb_result(self, pile: WordPile, row: Row) -> None:
        pile.add(spaced(row.response) if type(row.response) is str else spaced_json(self._json_of(row)))

    def _held(self, row: Row, key: str) -> list[bytes]:
        """The JSON of what a result holds under a key. Searching it is several times quicker than walking it."""
        return [] if type(row.response) is str else _finder(key)(self._json_of(row))

    def _json_of(self, row: Row) -> bytes:
        return self._encoded.get(id(row)) or self._encoded.setdefault(id(row), encode(row.response))


def _absorb_words(index: set[bytes], row: Row) -> None:
    index.update(words(row.response))


def _absorb_argument_words(index: set[bytes], row: Row) -> None:
    index.update(words(row.arguments))


def _absorb_call(index: dict[bytes, Row], row: Row) -> None:
    index[_target(row)] = row


def _target(row: Row) -> bytes:
    """What a call acts on: the ids among its arguments, or all of them."""
    arguments = row.arguments
    if type(arguments) is dict:
        arguments = {
            key: arguments[key] for key in arguments if key == "id" or key.endswith(("_id", "Id"))
        } or arguments
    return _encode_sorted((row.tool, arguments))


@lru_cache(maxsize=1024)
def _finder(key: str) -> Callable[[bytes], list[bytes]]:
    return re.compile(re.escape(encode(key)) + rb':("[^"\\]*+(?:\\.[^"\\]*+)*+"|\[[^\]{]*|-?[\d.]+)').findall
