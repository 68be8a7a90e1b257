"""The diagnosis of one of our rubrics."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rubricstream.rubrics.diagnosis import MODES, Diagnosis, repair_may_alter
from rubricstream.rubrics.model import Rubric
from rubricstream.sessions import Session
from rubricstream_diagnoser.rift.screens import SCREENS, screen
from rubricstream_diagnoser.rift.subject import Subject

if TYPE_CHECKING:
    from rubricstream.llm import Gateway


async def diagnose_rubric(gateway: "Gateway | None", rubric: Rubric, sessions: Sequence[Session]) -> Diagnosis:
    alterable = {item.id for item in rubric.items if repair_may_alter(item)}
    findings = [
        finding.model_copy(update={"remedy": "drop"}) if finding.same_as and finding.item in alterable else finding
        for finding in screen(Subject.from_rubric(rubric), MODES)
    ]
    return Diagnosis(findings=tuple(findings), unmeasured=tuple(mode for mode in MODES if mode not in SCREENS))


def most_cost(gateway: "Gateway", rubric: Rubric) -> float:
    return 0.0
