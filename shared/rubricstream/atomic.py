"""Writes a file so that a reader, or a crash, meets the old content or the new."""

import os
from pathlib import Path


def write_whole(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{os.getpid()}-{path.name}.part")
    unfinished.write_text(text, encoding="utf-8")
    return unfinished.replace(path)
