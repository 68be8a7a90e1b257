"""Settings of workers on Kafka."""

from pydantic import BaseModel


class WorkerSettings(BaseModel):
    pass
