"""Rubrics for AI agents, written from their audit logs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rubricstream.errors import RubricstreamError
    from rubricstream.rubrics.model import Item, Rubric

__all__ = ["Item", "Rubric", "RubricstreamError"]

# Imported on first use, so that `import rubricstream` adds nothing to an agent's start-up.
_HOMES = {
    "Item": "rubrics.model",
    "Rubric": "rubrics.model",
    "RubricstreamError": "errors",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
