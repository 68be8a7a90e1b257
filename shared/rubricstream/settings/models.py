"""Settings of model calls."""

from pydantic import BaseModel


class ModelSettings(BaseModel):
    pass
