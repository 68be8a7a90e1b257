"""Chunks: some rows of one session, as they travel between services and lie in the store.

Rows are compressed once, by ingest. The header holds all that the clusterer needs, so it never opens the body.
"""

import threading
from collections.abc import Iterable, Sequence
from zlib import crc32

import msgspec
import zstandard

from rubricstream.ids import session_key
from rubricstream.rows import Row

SHAPES = 61
"""Rows fall into this many shapes, which bounds a window's profile."""

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(list[Row]).decode


class Header(msgspec.Struct, array_like=True, gc=False):
    """One entry per row in each list. A context row has an empty action."""

    ids: list[str]
    times: list[float]
    actions: list[str]
    shapes: list[int]
    ends: bool


class Chunk(msgspec.Struct, array_like=True, gc=False):
    key: int
    agent: str
    session_id: str
    header: Header
    body: bytes

    @property
    def size(self) -> int:
        """Bytes of the rows before compression."""
        return zstandard.frame_content_size(self.body)

    def without(self, seen: set[str]) -> "Chunk | None":
        """The chunk less the rows whose ids are in `seen` or repeat, or None if none is left."""
        ids = self.header.ids
        if seen.isdisjoint(ids) and len(set(ids)) == len(ids):
            return self
        first = {row_id: place for place, row_id in reversed(list(enumerate(ids))) if row_id not in seen}
        if not first:
            return None
        places, every = sorted(first.values()), unpack(self.body)
        rows = [every[place] for place in places]
        return Packer().chunk(rows, [self.header.times[place] for place in places], map(_encode, rows))


class Packer:
    """Makes chunks. Use one per thread."""

    def __init__(self) -> None:
        self._compress = zstandard.ZstdCompressor(level=1).compress

    def chunk(self, rows: Sequence[Row], times: list[float], texts: Iterable[bytes]) -> Chunk:
        """Pack rows of one session, given the JSON of each. `times` places each in a window, also an undated one."""
        first = rows[0]
        header = Header(
            [row.id for row in rows],
            times,
            ["" if row.is_context else row.action for row in rows],
            [shape_of(row) for row in rows],
            any(row.session_end for row in rows),
        )
        key = session_key(first.agent, first.session_id)
        return Chunk(key, first.agent, first.session_id, header, self._compress(b"[%b]" % b",".join(texts)))


class _Unpacker(threading.local):
    """A decompressor serves one thread, and costs more to make than to use."""

    def __init__(self) -> None:
        self.decompress = zstandard.ZstdDecompressor().decompress


_unpacker = _Unpacker()


def unpack(body: bytes) -> list[Row]:
    return _decode(_unpacker.decompress(body))


def shape_of(row: Row) -> int:
    """A number for the row's argument names, kind of response and outcome."""
    names = sorted(row.arguments) if type(row.arguments) is dict else type(row.arguments).__name__
    return crc32(f"{names}{type(row.response).__name__}{row.success}".encode()) % SHAPES
