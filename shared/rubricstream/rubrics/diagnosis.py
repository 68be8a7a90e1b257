"""What RIFT found in a rubric."""

from typing import Literal

from pydantic import BaseModel


class Finding(BaseModel, frozen=True, extra="forbid"):
    mode: str
    source: Literal["text", "model", "rows"]
    item: str | None = None
    quote: str = ""
    why: str
    fix: str


class Diagnosis(BaseModel, frozen=True, extra="forbid"):
    findings: tuple[Finding, ...] = ()
    unmeasured: tuple[str, ...] = ()
    """Modes that nothing could look for. Their absence from `findings` says nothing."""
    model: str | None = None
    cost: float = 0.0
    error: str | None = None
    """Why the model's part is missing, if one was named."""
