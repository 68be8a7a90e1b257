"""Settings of learning from labels."""

from pydantic import BaseModel, Field, FilePath


class LabelSettings(BaseModel):
    false_alarm_rate: float = Field(
        0.1, gt=0, le=0.5, description="With labels: the share of good sessions that may get `fail`."
    )
    policy: FilePath | None = Field(
        None, description="A text file of the agent's rules, from which a model proposes items to try on the labels."
    )
    max_labels: int = Field(2000, ge=10, description="Most labelled sessions that one job learns from.")

    def policy_text(self) -> str:
        return self.policy.read_text(encoding="utf-8", errors="replace") if self.policy else ""
