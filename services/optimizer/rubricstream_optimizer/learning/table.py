"""Sessions as numbers: what each candidate counts in each, and which terms each says."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rubricstream.checks.reading import Reading
from rubricstream_optimizer.learning.candidates import Candidate
from rubricstream_optimizer.learning.lexicon import PLACES, Lexicon, terms_in

Numbers = NDArray[np.floating]
Places = NDArray[np.intp]


class Table:
    """It keeps no session, so its size does not depend on theirs."""

    def __init__(self, candidates: Sequence[Candidate], lexicon: Lexicon, *, alone: bool = False) -> None:
        """With `alone`, sessions are single rows, and whatever needs their history is left out."""
        self.candidates = [each for each in candidates if not (alone and each.check.needs_history)]
        self.lexicon, self._alone = lexicon, alone
        self._columns = [{term: column for column, term in enumerate(terms)} for terms in lexicon.terms]
        self._amounts: list[NDArray[np.int64]] = []
        self._terms: list[list[NDArray[np.uint8]]] = [[] for _ in lexicon.terms]

    def __len__(self) -> int:
        return len(self._amounts)

    def add(self, reading: Reading) -> None:
        self._amounts.append(np.array([each.check.measure(reading) for each in self.candidates], np.int64))
        for lines, columns, found in zip(self._terms, self._columns, terms_in(reading), strict=True):
            line = np.zeros(len(columns), np.uint8)
            known = found.keys() & columns.keys()
            line[[columns[term] for term in known]] = [min(found[term], 255) for term in known]
            lines.append(line)

    def amounts(self) -> NDArray[np.int64]:
        """Sessions by candidates."""
        return np.array(self._amounts)

    def terms(self, place: int) -> NDArray[np.uint8]:
        """Sessions by the terms of a place: how many rows say each."""
        counts = np.array(self._terms[place])
        return counts[:, :0] if self._alone and PLACES[place].check.needs_history else counts
