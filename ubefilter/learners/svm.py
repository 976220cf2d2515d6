"""The linear support vector machine, solved by liblinear."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from ubefilter.learners.base import Flags, Floats, LinearLearner, Matrix

TOLERANCE = 0.01
MAX_PASSES = 1000


class LinearSVM(LinearLearner):
    """Hinge loss; a message's weight multiplies its `C`."""

    def __init__(self, C: float = 1.0) -> None:
        self.C = C

    def _hyperplane(self, X: Matrix, spam: Flags, weights: Floats) -> tuple[Floats, float]:
        solver = LinearSVC(
            C=self.C, loss="hinge", dual=True, tol=TOLERANCE, max_iter=MAX_PASSES, random_state=0
        )
        with warnings.catch_warnings():
            # The cap bounds the time on mail that no plane separates; validation judges the result.
            warnings.simplefilter("ignore", ConvergenceWarning)
            solver.fit(_for_liblinear(X), spam, sample_weight=weights)
        return solver.coef_[0], float(solver.intercept_[0])


def _for_liblinear(X: Matrix) -> Matrix:
    """liblinear refuses 64-bit indices, which SciPy keeps even where they aren't needed."""
    rows = sparse.csr_array(X)
    indices, starts = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return sparse.csr_array((rows.data.astype(np.float64), indices, starts), shape=rows.shape)
