"""Ingest on a stream."""

from collections.abc import Sequence

from rubricstream.errors import InputError
from rubricstream.events import Rejected, RowBatch
from rubricstream.ids import digest
from rubricstream.intake import RowParser
from rubricstream.intake.values import parse_json
from rubricstream.rows import Row
from rubricstream.runtime.service import Arrival
from rubricstream.settings import Settings
from rubricstream_ingest.packing import pack_timed


class Ingest:
    def __init__(self, settings: Settings) -> None:
        self._parser = RowParser(settings)

    def __call__(self, arrivals: Sequence[Arrival], partitions: int) -> list[RowBatch | Rejected]:
        rows: list[tuple[Row, float]] = []
        events: list[RowBatch | Rejected] = []
        for place, key, value, time in arrivals:
            try:
                document = parse_json(value)
            except InputError as error:
                events.append(Rejected(place=place, reason=str(error), text=""))
                continue
            for index, record in enumerate(document if type(document) is list else [document]):
                try:
                    row = self._parser.decoded_row(
                        record, digest(place, index), key.decode(errors="replace") if key else None
                    )
                    rows.append((row, time if row.time is None else row.time))
                except InputError as error:
                    events.append(Rejected(place=place, reason=str(error), text=""))
        events += pack_timed(rows, partitions, min((arrival.time for arrival in arrivals), default=0.0))
        return events
