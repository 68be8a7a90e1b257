"""What an optimizer may read: the task, its notes, and the feedback that it paid for."""

from pathlib import Path

NOTES = "notes.md"


class Workspace:
    """Files are read from memory, so no name can lead anywhere else. A folder, if given, gets a copy for people."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self.files: dict[str, str] = {}

    def write(self, name: str, text: str) -> None:
        self.files[name] = text
        if self._folder:
            path = self._folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
