"""One repair of a draft, from its diagnosis."""

from typing import TYPE_CHECKING

from rubricstream.rubrics.diagnosis import repair_may_alter
from rubricstream.rubrics.model import Rubric

if TYPE_CHECKING:
    from rubricstream.llm import Gateway


async def repair(gateway: "Gateway | None", rubric: Rubric) -> Rubric | None:
    """The rubric with its findings mended and no diagnosis or backtest, or None if nothing could be mended."""
    findings = rubric.diagnosis.findings if rubric.diagnosis else ()
    dropped = {finding.item for finding in findings if finding.remedy == "drop"}
    items = tuple(item for item in rubric.items if not (item.id in dropped and repair_may_alter(item)))
    return None if items == rubric.items else rubric.but(items=items, diagnosis=None, backtest=None)
