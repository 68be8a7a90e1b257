"""The closed vocabulary of checks."""

from typing import Literal

from pydantic import BaseModel

ActionRole = Literal["read", "write", "handoff", "reply"]


class NoError(BaseModel, frozen=True, extra="forbid"):
    kind: Literal["no_error"] = "no_error"


Check = NoError
