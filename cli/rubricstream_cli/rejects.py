"""The report of input that was rejected."""

from pathlib import Path
from typing import Self, TextIO

from rubricstream.events import Rejected
from rubricstream_cli.terminal import counted, say

_SHOWN = 10


class RejectReport:
    """Names the first few on standard error, and writes all to a file if it has one."""

    def __init__(self, path: Path | None = None) -> None:
        self.count = 0
        self._path = path
        self._file: TextIO | None = None

    def __call__(self, rejected: Rejected) -> None:
        self.count += 1
        if self.count <= _SHOWN or self._path is None:
            say(f"Rejected {rejected.place}: {rejected.reason}", err=True)
        if self._path:
            self._file = self._file or self._path.open("w", encoding="utf-8")
            self._file.write(rejected.model_dump_json() + "\n")

    def __enter__(self) -> Self:
        if self._path:
            self._path.unlink(missing_ok=True)
        return self

    def __exit__(self, *_error: object) -> None:
        if self._file:
            self._file.close()
        if self.count:
            say(f"Rejected {counted(self.count, 'row')}{f'; all are in {self._path}' if self._path else ''}.", err=True)
