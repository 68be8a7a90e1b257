"""OTLP in protobuf, read into the form that it has in JSON."""

import re
from collections.abc import Iterator
from typing import IO, Any

from rubricstream.errors import InputError
from rubricstream_ingest.syntax.documents import Document, too_large

# Field 1 with its length, then field 1 or 2 inside it. The collector's file exporter puts four bytes of length first.
_REQUEST = re.compile(rb"(?s)(?:[\x00-\x09]...)?\n[\x80-\xff]{0,4}[\x00-\x7f][\n\x12]")


def is_protobuf(head: bytes) -> bool:
    # JSON too may open with line breaks, but never holds this byte, which starts every list of spans.
    return _REQUEST.match(head) is not None and b"\x12" in head


def parse_protobuf(data: bytes) -> dict[str, Any]:
    # These take longer to import than most commands take to start.
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        return {"resourceSpans": []} | MessageToDict(TracesData.FromString(data))
    except DecodeError:
        raise InputError("not an OTLP trace request in protobuf") from None


def read_protobuf(stream: IO[bytes], limit: int) -> Iterator[Document]:
    number = 0
    while prefix := stream.read(4):
        number += 1
        if number == 1 and prefix.startswith(b"\n"):
            data = prefix + stream.read(limit)
            size = len(data)
        else:
            size = int.from_bytes(prefix)
            data = stream.read(size) if size <= limit else b""
        if size > limit:
            raise InputError(f"request {number} is {too_large(limit)}")
        if len(data) < size:
            raise InputError(f"request {number} is cut off")
        yield number, parse_protobuf(data)
