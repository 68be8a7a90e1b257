"""Chooses the few items whose weighted sum comes closest to a target, one at a time."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from rubricstream.checks import describe
from rubricstream_optimizer.learning.columns import Column, limited
from rubricstream_optimizer.learning.lexicon import PLACES
from rubricstream_optimizer.learning.regression import Fit, centred
from rubricstream_optimizer.learning.table import Numbers, Places, Table

# Among the many candidates that name an action or quote the log, the best is likelier to be a fluke.
_HANDICAP = 0.7
_LEAST_GAIN = 0.002
_LEAST_PHRASE_GAIN = 0.01
"""Both are shares of the target's variance."""
_LEAST_WEIGHT = 0.08
_RAREST_PHRASE = 0.025
_RAREST_HOLDING = 0.1
_STRONGEST_PHRASES = 60
_FEW_LABELS = 100
_JOINED = {"phrases": 5, "actions": 3}
_JOINING_GAIN = 1.08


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
            # Of terms that always come together, the first is chosen, and the longest in plain words reads best.
            usable.sort(key=lambda column: ("_" in terms[column], -len(terms[column])))
            self._places.append((place, [terms[column] for column in usable], counts[:, usable]))

    def choose(self, target: Numbers, known: Places, failed: Numbers, most: int) -> list[tuple[Column, float]]:
        """Items with their weights, all positive."""
        phrases = list(self._phrases(known, failed))
        # An item whose own evidence speaks against it may help the sum, but no reader would accept it.
        columns = [
            column
            for column in (*self._columns, *(column for group in phrases for column in group))
            if (failed - failed.mean()) @ column.times[known] > 0
        ]
        if not columns:
            return []
        actions = [
            column for column in columns if column.check.actions and not (column.check.that or column.check.phrases)
        ]
        # Words of people can stand for one another. Two commands are two different things.
        groups = [group for group in phrases if group and group[0].check.rows != "calls"]
        groups += [[column for column in actions if bool(column.check.max) == upper] for upper in (True, False)]
        matrix, ids = centred([column.times for column in columns]), [describe(column.check).id for column in columns]
        handicaps = np.array([_is_plausible(c) * (1 if c.family == "general" else _HANDICAP) for c in columns])
        least = np.array([_least_gain(column, target) for column in columns])
        chosen: list[Column] = []
        taken = set(self._barred)
        for _ in range(2 * most):
            fit = Fit([column.times for column in chosen], target)
            gains = fit.gains(matrix) * handicaps * [item_id not in taken for item_id in ids]
            gains *= gains > least
            offers = [(float(gains.max()), columns[gains.argmax()])]
            joined = (offer for group in groups if (offer := _joined(group, chosen, fit)))
            offers += [
                offer
                for offer in joined
                if describe(offer[1].check).id not in taken
                and _is_plausible(offer[1])
                and offer[0] > _least_gain(offer[1], target)
            ]
            gain, column = max(offers, key=lambda offer: offer[0])
            if len(chosen) == most or not gain:
                break
            taken.add(describe(column.check).id)
            chosen.append(column)
            while chosen and (weights := Fit([each.times for each in chosen], target).weights).min() < _LEAST_WEIGHT:
                del chosen[int(weights.argmin())]
        return list(zip(chosen, map(float, Fit([each.times for each in chosen], target).weights), strict=True))

    def _phrases(self, known: Places, failed: Numbers) -> Iterator[list[Column]]:
        """For each place and direction, the phrases that the labels themselves speak for."""
        for place, terms, counts in self._places:
            said = counts[known] > 0
            spread = said.std(axis=0) * failed.std() * np.sqrt(len(known))
            scores = said.T @ (failed - failed.mean()) / np.maximum(spread, 1e-9)
            # In standard errors: about what the luckiest of so many phrases would reach. Prose follows the topic,
            # and must do better; commands are often all that there is to go by.
            significant = np.sqrt(2 * np.log(len(terms) + 10)) + 0.5 * (place.check.rows != "calls")
            significant -= place.check.side == "arguments" and len(known) < _FEW_LABELS
            for kind, sign in ((place.said, 1), (place.unsaid, -1)):
                strongest = np.sort(np.argsort(-sign * scores, kind="stable")[:_STRONGEST_PHRASES])
                group = []
                for term in strongest[sign * scores[strongest] > significant]:
                    check = place.check.model_copy(update={"phrases": (terms[term],)})
                    if kind and (found := limited(check, counts[:, term], upper=sign > 0)):
                        group.append(Column(found[0], kind, None, found[1]))
                yield group


def _least_gain(column: Column, target: Numbers) -> float:
    return (_LEAST_GAIN if column.family else _LEAST_PHRASE_GAIN) * len(target) * float(target.var())


def _is_plausible(column: Column) -> bool:
    """Nobody demands of every session what hardly any does."""
    return bool(column.check.max or (column.times == 0).mean() >= _RAREST_HOLDING)


def _joined(group: Sequence[Column], chosen: Sequence[Column], fit: Fit) -> tuple[float, Column] | None:
    """The best item that looks for any of several phrases, or actions, and its gain."""
    field = "phrases" if group and group[0].check.phrases else "actions"
    used = {name for column in chosen for name in getattr(column.check, field) or ()}
    members = [c for c in group if (0 in c.check.max or 1 in c.check.min) and getattr(c.check, field)[0] not in used]
    if not members:
        return None
    upper, names = bool(members[0].check.max), [getattr(column.check, field)[0] for column in members]
    present = np.array([(column.times > 0) == upper for column in members])
    joined: list[str] = []
    gain, found = 0.0, np.zeros(present.shape[1], bool)
    for _ in range(_JOINED[field]):
        words = set(" ".join(joined).split())
        gains = fit.gains(centred((found | present) == upper)) * [words.isdisjoint(name.split()) for name in names]
        if gains[best := int(gains.argmax())] <= gain * _JOINING_GAIN:
            break
        gain, found = float(gains[best]), found | present[best]
        joined.append(names[best])
    if not joined:
        return None
    check = members[0].check.model_copy(update={field: tuple(joined), "max": (0,) * upper, "min": (1,) * (not upper)})
    column = members[0]._replace(check=check, times=(found == upper).astype(np.float32))
    return gain * _HANDICAP, column
