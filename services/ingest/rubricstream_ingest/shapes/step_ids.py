"""Ids of steps, which are the same in every request that repeats them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rubricstream.ids import digest
from rubricstream.intake.redaction import Redactor
from rubricstream_ingest.shapes.messages import Step


class Named(NamedTuple):
    step: Step
    asked: str
    """The same before and after a call has its result."""
    id: str


def name_steps(steps: Iterable[Step], redactor: Redactor) -> Iterator[Named]:
    """By content and occurrence. The content is redacted first: a hash would let a weak password be guessed."""
    counts: Counter[str] = Counter()
    for step in steps:
        said, result = (step.arguments, step.response) if step.kind == "call" else (step.response, None)
        content = digest(step.kind, step.name, step.call_id, redactor.redact(said))
        counts[content] += 1
        asked = digest(content, counts[content])
        has_result = step.kind == "call" and step.answered
        yield Named(step, asked, digest(asked, redactor.redact(result)) if has_result else asked)
