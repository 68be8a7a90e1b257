"""Fills prompt templates, and quotes users' data so that it stays data."""

import json
import re
from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined, Template

from rubricstream.rows import Row

_TAG_OPENING = re.compile(r"<(?=\s*/|[A-Za-z|\uff5c])")
_SHORTEST_STRING = 24
_CHARACTERS_PER_ENTRY = 16
_DEPTH = 12
_SHORTEST_ROW = 160


def render(template: Path, **values: object) -> str:
    """Fill a Jinja file. Values are never read as templates; pass users' data through `quote`, here a filter too."""
    return _load(template).render(values).strip()


def quote(value: Any, limit: int | None = None) -> str:
    """One line of JSON that can neither close a tag around it nor hold a chat template's tokens.

    To fit `limit` bytes, the longest strings and lists lose their ends first, and each cut is marked.
    """
    whole = _encode(value)
    if limit is None or size(whole) <= limit:
        return whole
    best, low, high = '"[cut]"', 0, limit * _CHARACTERS_PER_ENTRY
    while low <= high:
        allowance = (low + high) // 2
        shortened = _encode(_shorten(value, allowance, _DEPTH))
        if size(shortened) <= limit:
            best, low = shortened, allowance + 1
        else:
            high = allowance - 1
    return best


def quote_row(row: Row, limit: int) -> str:
    """What happened in a row, without its ids and times, in at most `limit` bytes."""
    if row.role == "user":
        return quote({"user": row.response}, limit)
    fields = {
        "action": row.action,
        "tool": None if row.tool == row.action else row.tool,
        "arguments": row.arguments,
        "success": row.success,
    }
    present = {name: value for name, value in fields.items() if value is not None}
    return quote(present | {"response": row.response}, limit)


def quote_rows(rows: Sequence[Row], limit: int) -> str:
    """A row a line, in `limit` bytes. Long rows are cut first; if that is not enough, rows after the first go."""
    most = max(2, limit // _SHORTEST_ROW)
    left_out = max(0, len(rows) - most)
    gap = [quote(f"[cut: {left_out} rows]")] if left_out else []
    shown = [*rows[:1], *rows[1 + left_out :]]
    lines = [quote_row(row, limit) for row in shown]
    room = limit - len(lines) - sum(map(size, gap))
    shortest_first = sorted(range(len(lines)), key=lambda place: size(lines[place]))
    for done, place in enumerate(shortest_first):
        fair = room // (len(lines) - done)
        if size(lines[place]) > fair:
            lines[place] = quote_row(shown[place], fair)
        room -= size(lines[place])
    return "\n".join([*lines[:1], *gap, *lines[1:]])


def size(text: str) -> int:
    return len(text.encode())


@cache
def _load(path: Path) -> Template:
    template: Template = _ENVIRONMENT.from_string(path.read_text(encoding="utf-8"))
    return template


def _encode(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return _TAG_OPENING.sub(r"\\u003c", text).encode(errors="replace").decode()


def _shorten(value: Any, allowance: int, depth: int) -> Any:
    """Keep about `allowance` characters of each string, and entries in proportion."""
    if isinstance(value, str):
        keep = max(allowance, _SHORTEST_STRING)
        return value if len(value) <= keep + _SHORTEST_STRING else f"{value[:keep]}[cut: {len(value) - keep} more]"
    if not isinstance(value, dict | list | tuple):
        return value
    if depth == 0 or (allowance == 0 and depth < _DEPTH):
        return "[cut]" if value else value
    entries = allowance // _CHARACTERS_PER_ENTRY + 1
    if isinstance(value, dict):
        # Fields say more of a record than further entries say of a list, so more of them stay.
        fields = islice(value.items(), entries + 5)
        kept = {name: _shorten(inner, allowance, depth - 1) for name, inner in fields}
        return kept | ({"[cut]": f"{len(value) - len(kept)} more"} if len(kept) < len(value) else {})
    first = [_shorten(inner, allowance, depth - 1) for inner in value[:entries]]
    return first + ([f"[cut: {len(value) - entries} more]"] if entries < len(value) else [])


_ENVIRONMENT = Environment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_ENVIRONMENT.filters["quote"] = quote
