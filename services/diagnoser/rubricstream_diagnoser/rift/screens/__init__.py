"""What a rubric's words alone can show. The screens would rather miss a defect than report a false one."""

from rubricstream.rubrics.diagnosis import Finding, Mode
from rubricstream_diagnoser.rift.screens.bundles import find_bundles
from rubricstream_diagnoser.rift.screens.repeats import find_repeats
from rubricstream_diagnoser.rift.screens.vague import find_vague_terms
from rubricstream_diagnoser.rift.subject import Subject


def screen(subject: Subject) -> dict[Mode, list[Finding]]:
    """The findings of each mode that has a screen."""
    return {
        "subjective": list(find_vague_terms(subject)),
        "non_atomic": list(find_bundles(subject)),
        "redundant_criteria": list(find_repeats(subject)),
    }
