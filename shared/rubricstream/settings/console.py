"""Settings of the HTTP API and the pages."""

from pydantic import BaseModel, Field, SecretStr


class ConsoleSettings(BaseModel):
    host: str = Field("127.0.0.1", description="Address of the console. Any but loopback needs RUBRICSTREAM_TOKEN.")
    port: int = Field(8400, ge=0, le=65535, description="Port of the console.")
    token: SecretStr | None = Field(
        None, min_length=16, description="Needed to read or change anything in the console, once it is set."
    )
    max_request_bytes: int = Field(16 * 2**20, ge=1, description="Largest body of an HTTP request.")
    max_backlog_bytes: int = Field(
        256 * 2**20, ge=1, description="Compressed rows that may wait for the services before requests get 429."
    )
