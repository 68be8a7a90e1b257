"""What a person, or an outcome, says of a session or a row."""

from typing import Literal

from pydantic import BaseModel


class Label(BaseModel, frozen=True):
    """Names a session, a row, or a row of a session. Without `agent`, it holds for any agent's."""

    label: Literal["pass", "fail"]
    session_id: str | None = None
    id: str | None = None
    """The row. Without it, the label is the whole session's."""
    agent: str | None = None
    note: str | None = None
    picked: bool = False
    """It was labelled because it looked wrong or right, not drawn by chance. It teaches, but enters no rate."""
