"""Rows from files."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from rubricstream.errors import InputError
from rubricstream.events import Rejected
from rubricstream.intake import RowParser
from rubricstream.intake.values import parse_json
from rubricstream.rows import Row
from rubricstream.settings import Settings
from rubricstream_ingest.identity import Occurrences


def read_rows(paths: Iterable[str | Path], settings: Settings, on_reject: Callable[[Rejected], None]) -> Iterator[Row]:
    parser = RowParser(settings)
    for path in paths:
        occurrences = Occurrences()
        with Path(path).open("rb") as lines:
            for number, line in enumerate(lines, 1):
                if line.isspace():
                    continue
                try:
                    row = parser.decoded_row(parse_json(line), "")
                except InputError as error:
                    on_reject(Rejected(place=f"{path}:{number}", reason=str(error), text=""))
                    continue
                if not row.id:
                    occurrences.name(row)
                yield row
