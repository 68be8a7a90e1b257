"""Chooses the few items whose weighted sum comes closest to a target, one at a time."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from rubricstream.checks import describe
from rubricstream_optimizer.learning.columns import Column, limited
from rubricstream_optimizer.learning.lexicon import PLACES
from rubricstream_optimizer.learning.table import Numbers, Places, Table

_RIDGE = 0.03
# The more candidates a family has, the likelier its best is a fluke, and the more it must gain.
_HANDICAP = {"general": 1.0, "action": 0.7, "argument": 0.7, None: 0.5}
_LEAST_GAIN = 0.002
_LEAST_WEIGHT = 0.02
_SIGNIFICANT = 3.5
"""In standard errors: how clearly a phrase found in the log must go with the labels."""
_RAREST_PHRASE = 0.025
_PHRASES = 5
_PHRASE_GAIN = 1.15
_STRONGEST_PHRASES = 60


class Chooser:
    def __init__(self, table: Table, barred: Collection[str]) -> None:
        """`barred` are ids that no item may have."""
        self._barred = barred
        self._columns = [
            Column(found[0], kind, candidate.family, found[1])
            for candidate, amounts in zip(table.candidates, table.amounts().T, strict=True)
            for kind, upper in ((candidate.much, True), (candidate.little, False))
            if kind and (found := limited(candidate.check, amounts, upper=upper))
        ]
        self._places = []
        for number, place in enumerate(PLACES):
            counts, terms = table.terms(number), table.lexicon.terms[number]
            common = np.flatnonzero((counts > 0).mean(axis=0) >= _RAREST_PHRASE)
            usable = [column for column in common if table.lexicon.quotable(place, terms[column])]
            self._places.append((place, [terms[column] for column in usable], counts[:, usable]))

    def choose(self, target: Numbers, known: Places, failed: Numbers, most: int) -> list[tuple[Column, float]]:
        """Items with their weights, all positive."""
        groups = list(self._phrases(known, failed))
        columns = [*self._columns, *(column for group in groups for column in group)]
        if not columns:
            return []
        matrix, handicaps = _stack(columns), np.array([_HANDICAP[column.family] for column in columns])
        groups = [kept for group in groups if (kept := [c for c in group if 0 in c.check.max or 1 in c.check.min])]
        chosen: list[Column] = []
        taken = set(self._barred)
        for _ in range(3 * most):
            fit = _Fit(chosen, target)
            gains = fit.gains(matrix) * handicaps
            best = int(gains.argmax())
            offers = [(float(gains[best]), columns[best]), *(_joined(group, fit) for group in groups)]
            gain, column = max(offers, key=lambda offer: offer[0])
            if len(chosen) >= most or gain <= _LEAST_GAIN * len(target) * target.var():
                break
            if column is columns[best]:
                handicaps[best] = 0
            used = set(column.check.phrases or ())
            groups = [
                left for group in groups if (left := [c for c in group if used.isdisjoint(c.check.phrases or ())])
            ]
            if (item_id := describe(column.check).id) not in taken:
                taken.add(item_id)
                chosen = _sound([*chosen, column], target)
        return list(zip(chosen, map(float, _Fit(chosen, target).weights), strict=True))

    def _phrases(self, known: Places, failed: Numbers) -> Iterator[list[Column]]:
        """For each place and direction, the phrases that the labels themselves speak for."""
        for place, terms, counts in self._places:
            said = counts[known] > 0
            spread = said.std(axis=0) * failed.std() * np.sqrt(len(known))
            scores = said.T @ (failed - failed.mean()) / np.maximum(spread, 1e-9)
            for kind, sign in ((place.said, 1), (place.unsaid, -1)):
                strongest = np.argsort(-sign * scores, kind="stable")[:_STRONGEST_PHRASES]
                group = []
                for term in strongest[sign * scores[strongest] > _SIGNIFICANT]:
                    check = place.check.model_copy(update={"phrases": (terms[term],)})
                    if kind and (found := limited(check, counts[:, term], upper=sign > 0)):
                        group.append(Column(found[0], kind, None, found[1]))
                yield group


class _Fit:
    """A ridge regression of the target on some columns."""

    def __init__(self, columns: Sequence[Column], target: Numbers) -> None:
        self._ridge = _RIDGE * len(target)
        self._matrix = _stack(columns) if columns else np.zeros((len(target), 0), np.float32)
        self._inverse = np.linalg.inv(self._matrix.T @ self._matrix + self._ridge * np.eye(len(columns)))
        self.weights = self._inverse @ (self._matrix.T @ target)
        self._rest = (target - target.mean() - self._matrix @ self.weights).astype(np.float32)

    def gains(self, centred: Numbers) -> Numbers:
        """By how much each further column, with a positive weight, would lower the loss."""
        overlap = self._matrix.T @ centred
        fresh = (
            np.einsum("ij,ij->j", centred, centred) + self._ridge - (overlap * (self._inverse @ overlap)).sum(axis=0)
        )
        gains: Numbers = np.maximum(self._rest @ centred, 0) ** 2 / fresh
        return gains


def _stack(columns: Sequence[Column]) -> Numbers:
    matrix = np.array([column.times for column in columns]).T
    centred: Numbers = matrix - matrix.mean(axis=0)
    return centred


def _sound(columns: list[Column], target: Numbers) -> list[Column]:
    """Without those that the others have made useless."""
    while columns and (weights := _Fit(columns, target).weights).min() < _LEAST_WEIGHT:
        del columns[int(weights.argmin())]
    return columns


def _joined(group: list[Column], fit: _Fit) -> tuple[float, Column]:
    """The best item that looks for any of several phrases, and its gain."""
    upper = bool(group[0].check.max)
    breached = np.array([c.times > 0 if upper else c.times == len(c.check.min) for c in group]).T
    phrases: list[str] = []
    gain, times = 0.0, np.full(len(breached), not upper)
    for _ in range(_PHRASES):
        wider = (times[:, None] | breached if upper else times[:, None] & breached).astype(np.float32)
        words = set(" ".join(phrases).split())
        fresh = [words.isdisjoint(" ".join(column.check.phrases or ()).split()) for column in group]
        gains = fit.gains(wider - wider.mean(axis=0)) * fresh
        if gains[best := int(gains.argmax())] <= gain * _PHRASE_GAIN:
            break
        gain, times = float(gains[best]), wider[:, best] > 0
        phrases += group[best].check.phrases or ()
    check = group[0].check.model_copy(
        update={"phrases": tuple(phrases), "max": (0,) * upper, "min": (1,) * (not upper)}
    )
    return gain * _HANDICAP[None], Column(check, group[0].kind, None, times.astype(np.float32))
