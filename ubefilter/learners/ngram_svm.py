"""A linear SVM on very many binary features, each scaled by how telling it is."""

from collections.abc import Callable
from typing import Any, Literal

import numba
import numpy as np
from numpy.typing import NDArray

from ubefilter.learners.base import Flags, Floats, Learner, Matrix, presence

Scaling = Literal["idf", "log-count-ratio"]
TOLERANCE = 0.05
MAX_PASSES = 60
SAFE_MARGIN = 0.2
"""A row that is this far past its margin is looked at in only every fourth pass."""


class NgramSVM(Learner):
    """Squared hinge loss on rows that are scaled by column and then to unit length.

    For a row with features `x`, the decision is `sum(coef_[x]) / sqrt(sum(squares_[x]) + floor_)`
    plus `intercept_`. A column's scale is its idf, under "log-count-ratio" times the size of that
    ratio, for which `smoothing` is the count added to each class. `floor`, a share of the mean
    squared length, keeps a few features from deciding as surely as many. `explained_` is the
    share of a constant answer's loss that the fit removes.
    """

    def __init__(
        self,
        scaling: Scaling = "idf",
        C: float = 10.0,
        smoothing: float = 0.5,
        fit_intercept: bool = True,
        random_state: int = 0,
        floor: float = 0.0,
    ) -> None:
        self.scaling = scaling
        self.C = C
        self.smoothing = smoothing
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.floor = floor

    def _learn(self, X: Matrix, spam: Flags, weights: Floats) -> None:
        cells = _cells(X)
        counts = np.zeros((2, X.shape[1]), dtype=np.float32)
        _count(cells.indptr, cells.indices, spam, counts)
        self.counts_ = counts.sum(axis=0)
        self.squares_ = (self._scales(counts, len(spam)) ** 2).astype(np.float32)
        self.coef_ = np.zeros(X.shape[1], dtype=np.float32)
        # Not a BLAS product, whose rounding depends on its threads.
        total = float((self.counts_ * self.squares_).sum(dtype=np.float64))
        self.floor_ = self.floor * total / len(spam)
        softness, alpha = 0.5 / (self.C * weights), np.zeros(len(spam))
        self.intercept_ = _descend(
            cells.indptr,
            cells.indices,
            np.where(spam, 1.0, -1.0),
            softness,
            alpha,
            self.squares_,
            self.floor_,
            self.coef_,
            float(self.fit_intercept),
            self.random_state,
        )
        # At the optimum, a row falls short of its margin by its alpha times its softness.
        loss, share = (
            np.average((alpha * softness) ** 2, weights=weights),
            np.average(spam, weights=weights),
        )
        self.explained_ = max(0.0, 1 - float(loss / max(4 * share * (1 - share), 1e-9)))

    def _scales(self, counts: NDArray[np.float32], rows: int) -> Floats:
        idf = np.asarray(np.log((rows + 1) / (self.counts_ + 1)) + 1)
        if self.scaling == "idf":
            return idf
        # Smoothing only the features that occur keeps the hash's width out of the result.
        totals = (
            counts.sum(axis=1, dtype=np.float64) + self.smoothing * self.counts_.astype(bool).sum()
        )
        ham, spam = np.log((counts + self.smoothing) / np.maximum(totals, 1)[:, None])
        return np.asarray(idf * np.abs(spam - ham))

    def _decide(self, X: Matrix) -> Floats:
        cells = _cells(X)
        lengths = np.sqrt(cells @ self.squares_.astype(np.float64) + self.floor_)
        sums = cells @ self.coef_.astype(np.float64)
        return np.asarray(sums / np.where(lengths > 0, lengths, 1) + self.intercept_)


def _cells(X: Matrix) -> Matrix:
    is_ready = getattr(X, "format", "") == "csr" and X.dtype == np.bool_ and X.data.all()
    return X if is_ready else presence(X)


# No cache: it would need a writable folder, and compiling these takes about a second.
_compiled: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(nogil=True)


@_compiled
def _count(starts: Any, columns: Any, spam: Any, counts: Any) -> None:
    for row in range(len(spam)):
        of_class = counts[1] if spam[row] else counts[0]
        for at in range(starts[row], starts[row + 1]):
            of_class[columns[at]] += 1


@_compiled
def _descend(
    starts: Any,
    columns: Any,
    signs: Any,
    softness: Any,
    alpha: Any,
    squares: Any,
    floor: float,
    coef: Any,
    bias: float,
    seed: int,
) -> float:
    """Dual coordinate descent (Hsieh et al., 2008). Fills `alpha`, `coef`; returns the intercept.

    liblinear would need the scaled matrix and then its own copy: 28 bytes a cell against 4.
    """
    rows = len(signs)
    inverse_length, size, order = np.zeros(rows), np.zeros(rows), np.arange(rows)
    for row in range(rows):
        total = 0.0
        for at in range(starts[row], starts[row + 1]):
            total += squares[columns[at]]
        if total > 0:
            inverse_length[row], size[row] = (total + floor) ** -0.5, total / (total + floor)
    intercept, state = 0.0, seed % 2**31
    is_safe = np.zeros(rows, np.bool_)
    for number in range(MAX_PASSES):
        worst, is_full = 0.0, number % 4 == 1
        for turn in range(rows):
            # Shuffle as we go; numba takes seconds to compile numpy's own generators.
            state = (state * 1103515245 + 12345) % 2**31
            other = turn + (state * (rows - turn) >> 31)
            row, order[other] = order[other], order[turn]
            order[turn] = row
            if is_safe[row] and not is_full:
                continue
            total = 0.0
            for at in range(starts[row], starts[row + 1]):
                total += coef[columns[at]]
            decision = total * inverse_length[row] + intercept
            gradient = signs[row] * decision - 1 + alpha[row] * softness[row]
            is_safe[row] = alpha[row] == 0 and gradient > SAFE_MARGIN
            if alpha[row] == 0 and gradient > 0:
                continue
            worst = max(worst, abs(gradient))
            curvature = size[row] + bias + softness[row]
            step = max(-gradient / curvature, -alpha[row])
            alpha[row] += step
            intercept += step * signs[row] * bias
            push = step * signs[row] * inverse_length[row]
            for at in range(starts[row], starts[row + 1]):
                coef[columns[at]] += push * squares[columns[at]]
        if worst < TOLERANCE and is_full:
            break
    return intercept
