"""Checks that a model proposes, from a short menu. The whole vocabulary's schema would cost more than the samples."""

from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import BaseModel, ValidationError

from rubricstream.checks import Check, combine, describe, implies
from rubricstream.checks.fields import child
from rubricstream.checks.order import After, Agreed, NoRepeat
from rubricstream.checks.outcome import Echoes
from rubricstream.checks.provenance import Sourced
from rubricstream.checks.session import Occurs, Said
from rubricstream.rubrics.model import Item


class RowProposal(BaseModel):
    kind: Literal["sourced", "echoed", "after", "agreed", "no_repeat"]
    name: str

    def check(self) -> Check:
        field = child("arguments", self.name.removeprefix("arguments."))
        match self.kind:
            case "sourced":
                return Sourced(field=field)
            case "echoed":
                return Echoes(field=field)
            case "after":
                return After(actions=(self.name,))
            case "agreed":
                return Agreed()
            case "no_repeat":
                return NoRepeat()


class SessionProposal(BaseModel):
    user_says: str
    action: str

    def check(self) -> Check:
        return combine([Said(by="user", phrases=(self.user_says,))], [Occurs(action=self.action, min=1)])


Proposal = RowProposal | SessionProposal


def as_items(proposals: Iterable[Proposal], mined: Sequence[Item]) -> list[Item]:
    """The proposals that are valid checks, and say something that no other item does."""
    items: list[Item] = []
    for proposal in proposals:
        try:
            check = proposal.check()
        except ValidationError:
            continue
        if not any(item.check and implies(item.check, check) for item in (*mined, *items)):
            items.append(Item(**describe(check)._asdict(), check=check, origin="model", provisional=True))
    return items
