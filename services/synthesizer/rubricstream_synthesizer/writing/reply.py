"""The form of the model's reply."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel, Field, create_model

from rubricstream.sessions import Session
from rubricstream_synthesizer.writing.proposals import Proposal, RowProposal, SessionProposal

MOST_CHECKS = 2
_MOST_NAMES = 20
_PLAIN_NAME = re.compile(r"[\w.:/ -]{1,60}")


class Criterion(BaseModel):
    requirement: str
    violation: str


# A criterion per question. Asked for a list, a small model pads it with rules that fit one sample.
class Criteria(BaseModel):
    request: Criterion | None
    facts: Criterion | None
    checks: Sequence[Proposal]


def form(action: str | None, sessions: Sequence[Session]) -> type[Criteria]:
    """Steers servers that constrain decoding to few checks and to names that exist. It holds no others to that."""
    rows = [row for session in sessions for row in session.rows if not row.is_context]
    names = _commonest(row.action for row in rows if row.action != action)
    arguments = (row.arguments for row in rows if row.action == action and isinstance(row.arguments, dict))
    names += _commonest(name for each in arguments for name in each)
    name = Field(json_schema_extra={"enum": [*dict.fromkeys(names), "none"]})
    proposal: Any = (
        create_model("Check", __base__=SessionProposal, action=(str, name))
        if action is None
        else create_model("Check", __base__=RowProposal, name=(str, name))
    )
    checks = Field(json_schema_extra={"maxItems": MOST_CHECKS})
    return create_model("Criteria", __base__=Criteria, checks=(list[proposal], checks))


def _commonest(names: Iterable[str]) -> list[str]:
    counts = Counter(names)
    return sorted(filter(_PLAIN_NAME.fullmatch, counts), key=lambda name: (-counts[name], name))[:_MOST_NAMES]
