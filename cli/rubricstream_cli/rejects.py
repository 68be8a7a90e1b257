"""The report of input that was rejected."""

from collections import Counter
from pathlib import Path
from typing import Self, TextIO

from rubricstream.events import Rejected
from rubricstream_cli.terminal import counted, say

_SHOWN = 10
_SHOWN_PER_REASON = 30


class RejectReport:
    """Names the first few on standard error, and writes all to a file. With no file, it names more of each reason."""

    def __init__(self, path: Path | None = None) -> None:
        self.count = 0
        self._reasons: Counter[str] = Counter()
        self._path = path
        self._file: TextIO | None = None

    def __call__(self, rejected: Rejected) -> None:
        self.count += 1
        if not self._path:
            self._reasons[rejected.reason] += 1
        if self.count <= _SHOWN or 0 < self._reasons[rejected.reason] <= _SHOWN_PER_REASON:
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
        for reason, count in self._reasons.items():
            if count > _SHOWN_PER_REASON:
                say(f"Rejected {count - _SHOWN_PER_REASON:,} more: {reason}", err=True)
        if self.count:
            say(f"Rejected {counted(self.count, 'row')}{f'; all are in {self._path}' if self._path else ''}.", err=True)
