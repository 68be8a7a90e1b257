"""The little English grammar that the screens share."""

import re
import tomllib
from collections.abc import Iterable
from importlib.resources import files

WORDS: dict[str, list[str]] = {
    name: entries.split()
    for name, entries in tomllib.loads(files(__package__).joinpath("words.toml").read_text("utf-8")).items()
}

_LITERAL = re.compile(
    r'"[^"\n]{0,300}"|“[^”\n]{0,300}”|`[^`\n]{0,300}`'
    r"|(?<!\w)'[^'\n]{0,300}'(?!\w)|\$\S[^$\n]{0,300}\$(?!\d)"
)
_ASIDE = re.compile(r"\([^()]{0,500}\)")


def any_of(entries: Iterable[str]) -> str:
    return f"(?:{'|'.join(entries).replace('_', '[- ]')})"


def any_form_of(verbs: Iterable[str]) -> str:
    """A pattern for these verbs, plain or in the third person."""
    return any_of(f"{verb[:-1]}(?:ys?|ies)" if verb.endswith("y") else f"{verb}(?:e?s)?" for verb in verbs)


def blank_literals(text: str) -> str:
    """Quotations, code and formulas demand nothing themselves. Blanking them keeps every position."""
    return _LITERAL.sub(lambda found: "_" * len(found[0]), text)


def blank_asides(text: str) -> str:
    return _ASIDE.sub(lambda found: " " * len(found[0]), text)


REPORTED_CLAUSE = re.compile(
    rf"\b(?:{any_form_of(WORDS['reporting_verbs'])}(?: \w+){{0,3}}?|\w+ing)"
    r" (?:that|why|how|whether|what|when|where|which)\b",
    re.IGNORECASE,
)
"""Opens what the answer has to say, as in "explains that": the words after it are about the topic."""
