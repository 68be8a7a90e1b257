"""The rubric format."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, computed_field, model_validator

from rubricstream.checks.vocabulary import ActionRole, Check
from rubricstream.rubrics.criteria import render_criteria
from rubricstream.rubrics.diagnosis import Diagnosis
from rubricstream.rubrics.evidence import Backtest, Evidence

SCHEMA_VERSION = 1
MAX_ITEMS = 15


class Item(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    id: str = Field(pattern=r"^[a-z0-9][a-z0-9-]*$", max_length=80)
    """Stays the same from version to version."""
    text: str = Field(min_length=1, max_length=600)
    """One sentence that is true when the item holds."""
    violation: str = Field(default="", max_length=300)
    """A few words for its breach, to follow "KILL on"."""
    kind: Literal["fault", "context"] = "fault"
    kills: bool = True
    """Whether a breach alone gives `fail`."""
    weight: float = Field(default=4.0, allow_inf_nan=False)
    """What a breach adds to the log-odds of `risk`."""
    check: Check | None = None
    """How code decides the item. Without one, a model judges it."""
    origin: Literal["mined", "model", "labels", "person"] = "person"
    provisional: bool = False
    enabled: bool = True
    evidence: Evidence = Evidence()


class Provenance(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    snapshot: str = ""
    """Names the reference sessions, which are kept as long as this version is current."""
    window_start: datetime | None = None
    window_end: datetime | None = None
    rows: int = 0
    """The cluster's rows in the window."""
    sample_sessions: int = 0
    sample_rows: int = 0
    model: str | None = None
    cost: float = 0.0
    """US dollars paid for writing and diagnosing this version."""
    pending: str | None = None
    """Model work that could not be done and will be tried again, with the reason."""


class Rubric(BaseModel, frozen=True, extra="forbid", use_attribute_docstrings=True):
    schema_version: int = SCHEMA_VERSION
    agent: str
    action: str | None
    """Null in the agent's session rubric."""
    version: int = 0
    """Counts up from 1. A draft has 0."""
    provisional: bool = False
    """Too few sessions stand behind the rubric to hold some out."""
    stale: bool = False
    """The cluster has gone quiet."""
    items: tuple[Item, ...] = Field(max_length=MAX_ITEMS)
    bias: float = Field(default=-3.0, allow_inf_nan=False)
    """The log-odds of `risk` when every item holds."""
    fail_at: float = Field(default=3.0, gt=0, allow_inf_nan=False)
    """Faults that do not kill give `fail` when their weights add up to this."""
    roles: dict[str, ActionRole] = {}
    """The roles of the agent's actions, for items that speak of any read or write."""
    diagnosis: Diagnosis | None = None
    backtest: Backtest | None = None
    provenance: Provenance = Provenance()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def criteria(self) -> str:
        """The faults as one string that any LLM judge can take. Rendered from `items`; edits to it are ignored."""
        return render_criteria([item for item in self.items if item.enabled and item.kind == "fault"])

    @property
    def name(self) -> str:
        return cluster_name(self.agent, self.action)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    @model_validator(mode="before")
    @classmethod
    def _accept_own_output(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        found = data.get("schema_version", SCHEMA_VERSION)
        if isinstance(found, int) and found > SCHEMA_VERSION:
            raise ValueError(
                f"format {found} is newer than this program knows ({SCHEMA_VERSION}); upgrade rubricstream"
            )
        return {name: value for name, value in data.items() if name != "criteria"}

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        ids = [item.id for item in self.items]
        if repeated := {item_id for item_id in ids if ids.count(item_id) > 1}:
            raise ValueError(f"two items have the id {min(repeated)!r}")
        return self


def cluster_name(agent: str, action: str | None) -> str:
    return f"{agent} (session)" if action is None else f"{agent}/{action}"
