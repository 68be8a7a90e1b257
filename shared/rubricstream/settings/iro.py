"""Settings of the jobs that seek an instruction for an agent."""

from pydantic import BaseModel, Field


class IroSettings(BaseModel):
    instruction_budget: int = Field(
        48, ge=0, description="Generated calls that a job may score while it seeks an instruction. 0 runs no such job."
    )
    instruction_clusters: int = Field(5, ge=1, description="How many of the busiest clusters get such a job.")
    instruction_held_out: int = Field(
        24, ge=1, description="Held-out contexts on which an instruction is measured. Each takes two generated calls."
    )
    instruction_context_bytes: int = Field(
        6000, ge=320, description="Most bytes of a session that the generator reads before it writes a call."
    )
