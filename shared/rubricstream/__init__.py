"""Rubrics for AI agents, written from their audit logs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rubricstream.errors import InputError, RubricstreamError, SetupError
    from rubricstream.grader import Grader
    from rubricstream.rubrics.model import Item, Rubric
    from rubricstream.rubrics.sources import load_rubric
    from rubricstream.verdicts import Verdict

__all__ = ["Grader", "InputError", "Item", "Rubric", "RubricstreamError", "SetupError", "Verdict", "load_rubric"]

# Imported on first use, so that `import rubricstream` adds nothing to an agent's start-up.
_HOMES = {
    "Grader": "grader",
    "InputError": "errors",
    "Item": "rubrics.model",
    "Rubric": "rubrics.model",
    "RubricstreamError": "errors",
    "SetupError": "errors",
    "Verdict": "verdicts",
    "load_rubric": "rubrics.sources",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
