"""Ids of steps, which are the same in every request that repeats them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rubricstream.errors import InputError
from rubricstream.ids import digest
from rubricstream.intake.redaction import Redactor
from rubricstream_ingest.shapes.messages import Step


class Named(NamedTuple):
    step: Step
    asked: str
    """The same before and after a call has its result."""
    id: str


def content_id(value: object, redactor: Redactor) -> str:
    """Of the redacted value, since a hash of the original would let a weak password be guessed."""
    try:
        return digest(redactor.redact(value))
    except (InputError, RecursionError):
        return "too deep"  # Its row will be rejected, and the others of its conversation go on.


def name_steps(steps: Iterable[Step], redactor: Redactor) -> Iterator[Named]:
    """By content and occurrence."""
    counts: Counter[str] = Counter()
    for step in steps:
        said, result = (step.arguments, step.response) if step.kind == "call" else (step.response, None)
        content = digest(step.kind, step.name, step.call_id, content_id(said, redactor))
        counts[content] += 1
        asked = digest(content, counts[content])
        has_result = step.kind == "call" and step.answered
        yield Named(step, asked, digest(asked, content_id(result, redactor)) if has_result else asked)
