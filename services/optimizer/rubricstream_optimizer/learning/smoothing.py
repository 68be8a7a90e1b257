"""What the labels suggest about every session, labelled or not.

Items chosen straight from a few labels are chosen by luck. So the labels are first spread over similar sessions, by a
Gaussian process on all counts and words, and items are then chosen to match that. The process itself is thrown away.
"""

import numpy as np

from rubricstream_optimizer.learning.columns import limited
from rubricstream_optimizer.learning.lexicon import PLACES
from rubricstream_optimizer.learning.table import Numbers, Places, Table

_SHARES = {"general": 0.2, "action": 0.1, "argument": 0.03}
_NOISE = 2.0
_BASE_RATE_VARIANCE = 4.0
_SUSPICION = 0.2
_SUSPICION_VARIANCE = 0.01
_SHORT_TEXT = 5
_SLOPE = 2.0
_OWN_LABEL = 0.3
_MANY = 500


class Smoother:
    def __init__(self, table: Table, labelled: int) -> None:
        """The table's first `labelled` sessions are those that may have a label."""
        self._kernel = np.full((len(table), labelled), _BASE_RATE_VARIANCE, np.float32)
        families: dict[str, list[Numbers]] = {family: [] for family in _SHARES}
        suspicion = np.zeros(len(table), np.float32)
        for candidate, amounts in zip(table.candidates, table.amounts().T, strict=True):
            if found := limited(candidate.check, amounts, upper=True):
                column = found[1] / np.sqrt(found[1].max())
                families[candidate.family].append(column)
                suspicion += candidate.suspect * column
        for family, columns in families.items():
            self._add(np.array(columns).T, _SHARES[family])
        for number, place in enumerate(PLACES):
            said = (table.terms(number) > 0).astype(np.float32)
            self._add(said / np.sqrt(said.sum(axis=1, keepdims=True) + _SHORT_TEXT), place.share)
        self._add(suspicion[:, None], _SUSPICION_VARIANCE)
        self._prior = _SUSPICION * (suspicion - suspicion.mean()) / (suspicion.std() or 1)

    def _add(self, features: Numbers, share: float) -> None:
        if features.size and (variance := float(features.var(axis=0).sum())) > 1e-9:
            centred = features - features.mean(axis=0)
            self._kernel += centred @ centred[: self._kernel.shape[1]].T * (share / variance)

    def log_odds(self, known: Places, failed: Numbers) -> Numbers:
        """Of failure, up to a constant, for every session, given the outcomes of the `known` ones."""
        outcomes, kernel = 2 * failed - 1, self._kernel[:, known]
        inverse = np.linalg.inv(kernel[known].astype(np.float64) + _NOISE * np.eye(len(known)))
        pull = inverse @ (outcomes - self._prior[known])
        left_out = outcomes - pull / np.diag(inverse)
        scores: Numbers = self._prior + kernel @ pull.astype(np.float32)
        # With many labels, a rare but sure sign should not be smoothed away.
        scores[known] += _OWN_LABEL * len(known) / (len(known) + _MANY) * (outcomes - scores[known])
        return scores * _slope(left_out, failed)


def _slope(scores: Numbers, failed: Numbers) -> float:
    """What turns scores into log-odds: a logistic fit on scores that were made without their own label."""
    features = np.c_[np.ones(len(scores)), scores - scores.mean()]
    prior, precision = np.array([0.0, _SLOPE]), np.diag([0.1, 1.0])
    fit = np.zeros(2)
    for _ in range(25):
        risk = sigmoid(features @ fit)
        curvature = features.T * np.maximum(risk * (1 - risk), 0.02) @ features + precision
        fit += np.linalg.solve(curvature, features.T @ (failed - risk) - precision @ (fit - prior))
    return max(float(fit[1]), _SLOPE / 4)


def sigmoid(log_odds: Numbers) -> Numbers:
    risk: Numbers = (1 + np.tanh(log_odds / 2)) / 2
    return risk
