"""redundant_criteria: two criteria that ask for the same thing.

Sharing words is not enough. Rubrics are full of one frame with a slot swapped ("names the dose", "names the route"),
while a real repeat says the same things in another frame.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import snowballstemmer

from rubricstream.rubrics.diagnosis import Finding
from rubricstream_diagnoser.rift.screens.wording import WORDS
from rubricstream_diagnoser.rift.subject import Criterion, Subject

_SHARED = 0.75
"""The least share of the longer criterion's content that the shorter must have too."""

_WORD = re.compile(r"\d+(?:[.,:]\d+)*|\w+|[^\w\s.,;:!?'’\"“”()`-]")
_NUMBERS = {word: str(value) for value, word in enumerate(WORDS["numbers"])}


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word))


_FRAME = frozenset(map(_stem, WORDS["reporting_verbs"] + WORDS["frame"]))


@dataclass(frozen=True)
class _Content:
    criterion: Criterion
    words: frozenset[str]
    particulars: frozenset[str]
    """Numbers, names and symbols: criteria that differ in one are about different things."""
    negated: bool

    @classmethod
    def of(cls, criterion: Criterion) -> "_Content":
        words, particulars, negated = set(), set(), False
        for place, written in enumerate(_WORD.findall(criterion.text)):
            word = _NUMBERS.get(written.lower()) or _stem(written.lower())
            if written.lower() in WORDS["negations"]:
                negated = True
            elif word not in _FRAME:
                words.add(word)
                if not word.isalpha() or (place > 0 and not written.islower()):
                    particulars.add(word)
        return cls(criterion, frozenset(words), frozenset(particulars), negated)

    def repeats(self, other: "_Content") -> bool:
        differing = self.words ^ other.words
        if self.negated != other.negated or differing & (self.particulars | other.particulars):
            return False
        fewer, more = sorted((self.words, other.words), key=len)
        return bool(fewer) and fewer <= more and len(fewer) >= _SHARED * len(more)


def find_repeats(subject: Subject) -> Iterator[Finding]:
    # Checks come first, so that of a check and a judged item that say the same, the judged one is the repeat.
    contents = [_Content.of(criterion) for criterion in sorted(subject.criteria, key=lambda one: not one.checked)]
    for place, content in enumerate(contents):
        if content.criterion.checked:
            continue
        if first := next((earlier.criterion for earlier in contents[:place] if content.repeats(earlier)), None):
            yield Finding(
                mode="redundant_criteria",
                source="text",
                item=content.criterion.id,
                same_as=first.id,
                quote=content.criterion.text,
                why=f'It asks for the same thing as "{first.text}", which is thus scored twice.',
                fix="Keep one of the two.",
            )
