"""Ridge regression, and what one more column would add to it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rubricstream_optimizer.learning.table import Numbers

_RIDGE = 0.002
_SHRINK = 0.1
_LEAST_FRESH = 0.3


class Fit:
    def __init__(self, columns: Sequence[Numbers], target: Numbers) -> None:
        self._matrix = centred(columns) if columns else np.zeros((len(target), 0), np.float32)
        gram = self._matrix.T @ self._matrix
        self._inverse = np.linalg.inv(gram + np.diag(_penalty(np.diag(gram), len(target))))
        self.weights = self._inverse @ (self._matrix.T @ target)
        self._rest = (target - target.mean() - self._matrix @ self.weights).astype(np.float32)

    def gains(self, matrix: Numbers) -> Numbers:
        """By how much each of these centred columns, with a positive weight, would lower the loss."""
        overlap, squares = self._matrix.T @ matrix, np.einsum("ij,ij->j", matrix, matrix)
        fresh = squares - (overlap * (self._inverse @ overlap)).sum(axis=0)
        gains: Numbers = np.maximum(self._rest @ matrix, 0) ** 2 / (fresh + _penalty(squares, len(matrix)))
        # A column that mostly repeats those before it would cost the reader a line and tell nothing new.
        return np.where(fresh > _LEAST_FRESH * squares, gains, 0)


def centred(columns: ArrayLike) -> Numbers:
    """Sessions by columns."""
    matrix = np.array(columns, np.float32).T
    result: Numbers = matrix - matrix.mean(axis=0)
    return result


def _penalty(squares: Numbers, sessions: int) -> Numbers:
    """Part of it is the same for all columns, which tells against those that few sessions breach."""
    return _RIDGE * sessions + _SHRINK * squares
