"""What a rubric's words alone can show. The screens would rather miss a defect than report a false one."""

from collections.abc import Callable, Collection, Iterator

from rubricstream.rubrics.diagnosis import Finding, Mode
from rubricstream_diagnoser.rift.screens.bundles import find_bundles
from rubricstream_diagnoser.rift.screens.repeats import find_repeats
from rubricstream_diagnoser.rift.screens.vague import find_vague_terms
from rubricstream_diagnoser.rift.subject import Subject

SCREENS: dict[Mode, Callable[[Subject], Iterator[Finding]]] = {
    "subjective": find_vague_terms,
    "non_atomic": find_bundles,
    "redundant_criteria": find_repeats,
}


def screen(subject: Subject, modes: Collection[Mode]) -> list[Finding]:
    return [finding for mode, find in SCREENS.items() if mode in modes for finding in find(subject)]
