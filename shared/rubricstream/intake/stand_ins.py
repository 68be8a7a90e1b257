"""What takes a private value's place: the same for equal values, and meaningless without the key."""

import re
from hashlib import blake2b

STAND_IN = re.compile(r"redacted_[a-z]{2,6}_[a-p]{14}")

# Letters only, so that all stand-ins of a kind have one shape and none reads as an amount or a number.
_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def holds_stand_in(text: str) -> bool:
    return STAND_IN.search(text) is not None


def stand_in(key: bytes, kind: str, value: str) -> str:
    return f"redacted_{kind}_{blake2b(value.encode(), key=key, digest_size=7).hexdigest().translate(_LETTERS)}"
