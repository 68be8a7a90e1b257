"""Settings of reading and redacting rows."""

from typing import Literal

from pydantic import BaseModel, Field, SecretStr

Format = Literal["json", "csv", "tsv", "otlp-protobuf", "rows", "otlp", "conversations", "langfuse"]


class InputSettings(BaseModel):
    agent: str | None = Field(None, min_length=1, description="Agent of the rows that name none.")
    column: tuple[str, ...] = Field((), description="FIELD=COLUMN: read a row's field from this column. Repeatable.")

    redact: bool = Field(True, description="Replace secrets and personal data with stand-ins.")
    redact_field: tuple[str, ...] = Field((), description="Also redact the values of this field. Repeatable.")
    redact_pattern: tuple[str, ...] = Field((), description="Also redact what this RE2 pattern matches. Repeatable.")
    redaction_key: SecretStr | None = Field(
        None, min_length=16, description="Key of the stand-ins. Default: a file in the state folder."
    )

    max_row_bytes: int = Field(8 * 2**20, ge=1, description="Largest row, as JSON.")
    max_nesting: int = Field(64, ge=2, le=200, description="Deepest nesting of objects and arrays in a row.")
    max_name_length: int = Field(256, ge=32, le=512, description="Longest agent, action, tool, role or id.")


INPUT_OPTIONS = ("agent", "column", "redact", "redact_field", "redact_pattern")
"""The settings that every command which reads rows offers as options."""
