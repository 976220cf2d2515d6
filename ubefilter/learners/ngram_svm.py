"""A linear SVM on very many binary features, each scaled by how telling it is."""

from collections.abc import Callable
from typing import Any, Literal, Self

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ubefilter.learners.base import Floats, Learner, Matrix, presence

Scaling = Literal["idf", "log-count-ratio"]
TOLERANCE = 0.05
MAX_PASSES = 60
SAFE_MARGIN = 0.2
"""A row that is this far past its margin is looked at in only every fourth pass."""


class NgramSVM(Learner):
    """Squared hinge loss on rows that are scaled by column, and then by their number of features.

    For a row with features `x`, the decision is `sum(coef_[x]) / (len(x) + floor_) ** power` plus
    `intercept_`. A column's scale is its idf, and under "log-count-ratio" it grows with the size of
    that ratio, for which `smoothing` is the count added to each class. `floor`, a share of the mean
    number of features, keeps a few from deciding as surely as many. `explained_` is the share of a
    constant answer's loss that the fit removes.

    With `least_squares`, a row also pays for lying beyond its margin. Without `by_rarity`, every
    column's idf is taken to be 1.
    """

    def __init__(
        self,
        scaling: Scaling = "idf",
        C: float = 10.0,
        smoothing: float = 0.5,
        fit_intercept: bool = True,
        random_state: int = 0,
        floor: float = 0.0,
        power: float = 0.75,
        least_squares: bool = False,
        by_rarity: bool = True,
    ) -> None:
        self.scaling = scaling
        self.C = C
        self.smoothing = smoothing
        self.fit_intercept = fit_intercept
        self.random_state = random_state
        self.floor = floor
        self.power = power
        self.least_squares = least_squares
        self.by_rarity = by_rarity

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> Self:
        """`offset` is a decision that each row has already. The fit learns what to add to it."""
        X, spam, weights, kept = self._read(X, y, sample_weight)
        offsets = np.zeros(len(spam)) if offset is None else np.asarray(offset, np.float64)[kept]
        cells = _cells(X)
        counts = np.zeros((2, X.shape[1]), dtype=np.float32)
        _count(cells.indptr, cells.indices, spam, counts)
        # Most columns of a hashed vector are empty, and keep a weight of 0.
        used = np.flatnonzero(counts.any(axis=0))
        seen, squares = counts[:, used].sum(axis=0), np.zeros(X.shape[1], dtype=np.float32)
        squares[used] = self._squared_scales(counts[:, used], len(spam))
        # Not a BLAS product, whose rounding depends on its threads.
        total = float((seen * squares[used]).sum(dtype=np.float64))
        usual = max(cells.nnz / len(spam), 1e-9)
        self.floor_ = self.floor * usual
        # So that a row with the usual features has a length of 1, whatever the power.
        squares *= usual ** (2 * self.power) * len(spam) / (total or 1)
        self.coef_ = np.zeros(X.shape[1], dtype=np.float32)
        softness, alpha = 0.5 / (self.C * weights), np.zeros(len(spam))
        self.intercept_ = _descend(
            cells.indptr,
            cells.indices,
            np.where(spam, 1.0, -1.0),
            offsets,
            softness,
            alpha,
            -np.inf if self.least_squares else 0.0,
            squares,
            self._inverse_lengths(cells),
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
        return self

    def _squared_scales(self, counts: NDArray[np.float32], rows: int) -> Floats:
        idf = np.asarray(np.log((rows + 1) / (counts.sum(axis=0) + 1)) * self.by_rarity + 1)
        if self.scaling == "idf":
            return np.asarray(idf**2)
        totals = counts.sum(axis=1, dtype=np.float64) + self.smoothing * counts.shape[1]
        ham, spam = np.log((counts + self.smoothing) / np.maximum(totals, 1)[:, None])
        return np.asarray(idf**2 * (1 + (spam - ham) ** 2))

    def _inverse_lengths(self, cells: Matrix) -> Floats:
        return np.asarray(np.maximum(np.diff(cells.indptr) + self.floor_, 1) ** -self.power)

    def _decide(self, X: Matrix) -> Floats:
        cells = _cells(X)
        sums = cells @ self.coef_.astype(np.float64)
        return np.asarray(sums * self._inverse_lengths(cells) + self.intercept_)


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
    offsets: Any,
    softness: Any,
    alpha: Any,
    least_alpha: float,
    squares: Any,
    inverse_length: Any,
    coef: Any,
    bias: float,
    seed: int,
) -> float:
    """Dual coordinate descent (Hsieh et al., 2008). Fills `alpha`, `coef`; returns the intercept.

    liblinear would need the scaled matrix and then its own copy: 28 bytes a cell against 4.
    """
    rows = len(signs)
    size, order = np.zeros(rows), np.arange(rows)
    for row in range(rows):
        total = 0.0
        for at in range(starts[row], starts[row + 1]):
            total += squares[columns[at]]
        size[row] = total * inverse_length[row] * inverse_length[row]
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
            decision = total * inverse_length[row] + intercept + offsets[row]
            gradient = signs[row] * decision - 1 + alpha[row] * softness[row]
            is_safe[row] = alpha[row] == least_alpha and gradient > SAFE_MARGIN
            if alpha[row] == least_alpha and gradient > 0:
                continue
            worst = max(worst, abs(gradient))
            curvature = size[row] + bias + softness[row]
            step = max(-gradient / curvature, least_alpha - alpha[row])
            alpha[row] += step
            intercept += step * signs[row] * bias
            push = step * signs[row] * inverse_length[row]
            for at in range(starts[row], starts[row + 1]):
                coef[columns[at]] += push * squares[columns[at]]
        if worst < TOLERANCE and is_full:
            break
    return intercept
