"""Settings of reading and redacting rows."""

from pydantic import BaseModel


class InputSettings(BaseModel):
    pass
