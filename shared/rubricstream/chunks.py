"""Chunks: some rows of one session, as they travel between services and lie in the store.

Rows are compressed once, by ingest. The header holds all that the clusterer needs, so it never opens the body.
"""

import threading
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
        every, kept = unpack(self.body), OpenChunk(self.agent, self.session_id)
        for place in sorted(first.values()):
            kept.add(every[place], _encode(every[place]), self.header.times[place])
        return kept.close()


class OpenChunk:
    """A chunk in the making. It holds no row, so each is freed while it is still in the processor's cache."""

    __slots__ = ("_agent", "_header", "_session_id", "_texts", "size")

    def __init__(self, agent: str, session_id: str) -> None:
        self._agent, self._session_id = agent, session_id
        self._header = Header([], [], [], [], ends=False)
        self._texts: list[bytes] = []
        self.size = 0

    def add(self, row: Row, text: bytes, time: float) -> None:
        """`text` is the row's JSON. `time` places it in a window, also if it is undated."""
        header = self._header
        header.ids.append(row.id)
        header.times.append(time)
        header.actions.append("" if row.is_context else row.action)
        header.shapes.append(shape_of(row))
        if row.session_end:
            header.ends = True
        self._texts.append(text)
        self.size += len(text)

    def close(self) -> Chunk:
        body = _zstd.compress(b"[%b]" % b",".join(self._texts))
        return Chunk(session_key(self._agent, self._session_id), self._agent, self._session_id, self._header, body)


class _Zstandard(threading.local):
    """Each of the two serves one thread, and costs more to make than to use."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _Zstandard()


def unpack(body: bytes) -> list[Row]:
    return _decode(_zstd.decompress(body))


def shape_of(row: Row) -> int:
    """A number for the row's argument names, kind of response and outcome."""
    names = sorted(row.arguments) if type(row.arguments) is dict else type(row.arguments).__name__
    return crc32(f"{names}{type(row.response).__name__}{row.success}".encode()) % SHAPES
