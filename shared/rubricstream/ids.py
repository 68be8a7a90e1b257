"""Ids that derive from content, so that repeated work gives the same id."""

import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest


def digest(*parts: object) -> str:
    """A 24-character id for JSON-like parts. The order of an object's keys does not matter."""
    return xxh3_128_hexdigest(msgspec.json.encode(parts, order="deterministic"))[:24]


def number(text: str) -> int:
    """An evenly spread number that fits a signed 64-bit column."""
    return xxh3_64_intdigest(text.encode()) >> 1


def session_key(agent: str, session_id: str) -> int:
    """What stands for a session in the store, in samples and in partitioning."""
    return number(f"{agent}\0{session_id}")
