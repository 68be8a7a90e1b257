"""What a judge says, and what an evaluation gives."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple


class Label(NamedTuple):
    value: float
    note: str = ""
    """What else the judge tells the optimizer. A black box tells nothing."""


@dataclass(frozen=True)
class Sample:
    """One policy's try at one assignment."""

    assignment: Any
    output: Any = None
    score: float | None = None
    """None unless the judge gave a label."""
    note: str = ""
    """The label's note, or why there is no score."""
    key: str | None = None
    """What the label is booked under."""


@dataclass(frozen=True)
class EvalResult:
    samples: tuple[Sample, ...]
    """One for each assignment, in their order."""
    out_of_labels: bool = False
    """The budget ran out on the way. The samples that it paid for are scored."""

    @property
    def scores(self) -> list[float]:
        return [sample.score for sample in self.samples if sample.score is not None]

    @property
    def mean(self) -> float | None:
        """Of the scored samples alone, so read it together with `coverage`."""
        return fmean(self.scores) if self.scores else None

    @property
    def coverage(self) -> float:
        return len(self.scores) / len(self.samples) if self.samples else 0.0
