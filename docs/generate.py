"""Writes the pages that derive from code: python docs/generate.py"""

import json
from pathlib import Path

from pydantic import BaseModel
from pydantic_settings import BaseSettings

from rubricstream.rubrics.model import Rubric
from rubricstream.settings import Settings

INTRODUCTION = """# Settings

Each setting is an environment variable, `RUBRICSTREAM_<NAME>`, which may also stand in a `.env` file in the working
folder. The common ones are options too (`max_spend` is `--max-spend`), and an option wins. Give secrets through the
environment, since others can read a command line. Or name a folder of files such as `rubricstream_token` in
`RUBRICSTREAM_SECRETS_DIR`. Replicas of a deployment need the same settings.
"""


def settings_page() -> str:
    lines = [INTRODUCTION]
    groups = [base for base in Settings.__bases__ if base is not BaseSettings and issubclass(base, BaseModel)]
    for group in groups:
        lines += [f"## {group.__name__.removesuffix('Settings')}", "", "| Name | Default | Meaning |", "|---|---|---|"]
        for name, field in group.model_fields.items():
            default = "" if field.default in (None, ()) else f"`{str(field.default).lower()}`"
            default = f"`{field.default}`" if isinstance(field.default, str) else default
            meaning = (field.description or "").replace("|", "\\|")
            lines.append(f"| `{name}` | {default} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def pages() -> dict[str, str]:
    schema = Rubric.model_json_schema()
    schema["properties"]["criteria"] = {"type": "string", "description": "Rendered from `items`. Edits are ignored."}
    return {"settings.md": settings_page(), "rubric.schema.json": json.dumps(schema, indent=1) + "\n"}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
