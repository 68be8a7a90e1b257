"""What each guess adds to the score, from samples that each tested several guesses at once."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Prior variances, as parts of the variance of all scores.
_LEVEL, _GUESS, _ASSIGNMENT, _NOISE = 10.0, 0.5, 0.2, 0.4
_PRIOR_SAMPLES = 4
"""How many samples the prior on the noise is worth."""


class Observation(NamedTuple):
    guesses: frozenset[int]
    assignment: int
    score: float


class Effects:
    """Bayesian linear regression. Each assignment has a term of its own, so that a hard one blames no guess."""

    def __init__(self, observations: Sequence[Observation], guesses: int) -> None:
        assignments = sorted({seen.assignment for seen in observations})
        columns = {assignment: guesses + place for place, assignment in enumerate(assignments)}
        design = np.zeros((len(observations), guesses + len(assignments) + 1))
        for row, seen in zip(design, observations, strict=True):
            row[[*seen.guesses, columns[seen.assignment], -1]] = 1
        scores = np.array([seen.score for seen in observations])
        unit = float(scores.std()) or 1.0
        target = (scores - scores.mean()) / unit
        prior = np.diag(1 / np.array([_GUESS] * guesses + [_ASSIGNMENT] * len(assignments) + [_LEVEL]))
        gram, noise = design.T @ design, _NOISE
        for _ in range(5):
            covariance = np.linalg.inv(prior + gram / noise)
            mean = covariance @ design.T @ target / noise
            unexplained = np.sum((target - design @ mean) ** 2) + np.sum(covariance * gram)
            noise = float(unexplained + _NOISE * _PRIOR_SAMPLES) / (len(scores) + _PRIOR_SAMPLES)
        self.mean: NDArray[np.float64] = mean[:guesses] * unit
        self._covariance = covariance[:guesses, :guesses] * unit**2

    def chance(self, guess: int) -> float:
        """That the guess helps."""
        return NormalDist().cdf(self.mean[guess] / np.sqrt(self._covariance[guess, guess]))

    def draw(self, generator: np.random.Generator) -> NDArray[np.float64]:
        """Effects that the samples leave plausible."""
        return generator.multivariate_normal(self.mean, self._covariance, method="cholesky")
