"""Gathers a log's rows into whole sessions, in whatever order they come, without holding them in memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile

from rubricstream.chunks import Chunk, unpack
from rubricstream.rows import Row
from rubricstream.sessions import Session


def whole_sessions(chunks: Iterable[Chunk]) -> Iterator[Session]:
    """Sessions in the order in which they began. Of rows with one id, the first counts."""
    places: dict[int, list[tuple[int, int]]] = defaultdict(list)
    with TemporaryFile() as spool:
        end = 0
        for chunk in chunks:
            places[chunk.key].append((end, len(chunk.body)))
            end += spool.write(chunk.body)
        for parts in places.values():
            rows: dict[str, Row] = {}
            for start, size in parts:
                spool.seek(start)
                for row in unpack(spool.read(size)):
                    rows.setdefault(row.id, row)
            yield Session.of(rows.values())
