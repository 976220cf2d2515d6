"""Kernels with a scaling factor for each feature, and the SVM that decides with one."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ubefilter.learners.base import Flags, Floats, Learner, Matrix

KernelName: TypeAlias = Literal["poly", "rbf", "sigmoid"]

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, slots=True)
class Kernel:
    name: KernelName
    degree: int
    gamma: float
    coef0: float

    def __post_init__(self) -> None:
        if self.name not in get_args(KernelName):
            raise ValueError(f"kernel is {self.name!r}; choose from {get_args(KernelName)}.")

    def matrix(self, left: Floats, right: Floats, scaling: Floats) -> Floats:
        """The kernel between each left and each right row, worked out in place."""
        used = scaling.nonzero()[0]
        left, right, factors = left[:, used], right[:, used], self.gamma * scaling[used]
        # Extra columns let the one matrix product do the additions too.
        ones = np.ones(len(right))
        if self.name == "rbf":
            first = [2 * left * factors, -(left**2) @ factors, np.ones(len(left))]
            second = [right, ones, -(right**2) @ factors]
        else:
            first, second = [left * factors, np.full(len(left), self.coef0)], [right, ones]
        values: Floats = np.column_stack(first) @ np.column_stack(second).T
        if self.name == "poly":
            values **= self.degree
        else:
            (np.exp if self.name == "rbf" else np.tanh)(values, out=values)
        return values


class KernelSVM(Learner):
    """An SVM on standardised log1p inputs, with every scaling factor at 1: GA-SVM's baseline.

    Unset, `gamma` is one over the number of features.
    """

    def __init__(
        self,
        kernel: KernelName = "poly",
        *,
        degree: int = 2,
        gamma: float | None = None,
        coef0: float = 1.0,
        C: float = 1.0,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.C = C

    def _learn(self, X: Matrix, spam: Flags, weights: Floats) -> None:
        logs = _log1p(X)
        scaler = StandardScaler().fit(logs, sample_weight=weights)
        self.mean_, self.scale_ = scaler.mean_, scaler.scale_
        self.gamma_ = 1 / X.shape[1] if self.gamma is None else self.gamma
        Z = scaler.transform(logs)
        self.scaling_, self.C_ = self._tune(Z, spam, weights)
        if spam.all() or not spam.any():
            self.support_vectors_, self.dual_coef_ = Z[:0], np.zeros(0)
            self.intercept_ = 1.0 if spam[0] else -1.0
            return
        # Each scaled kernel is the plain one on inputs times the root of their factor.
        solver = SVC(
            C=self.C_, kernel=self.kernel, degree=self.degree, gamma=self.gamma_, coef0=self.coef0
        ).fit(Z * np.sqrt(self.scaling_), spam, sample_weight=weights)
        self.support_vectors_, self.dual_coef_ = Z[solver.support_], solver.dual_coef_[0]
        self.intercept_ = float(solver.intercept_[0])

    def _tune(self, Z: Floats, spam: Flags, weights: Floats) -> tuple[Floats, float]:
        """The scaling factors, and C."""
        return np.ones(Z.shape[1]), self.C

    def _decide(self, X: Matrix) -> Floats:
        kernel, sums = self._kernel(), []
        for start in range(0, X.shape[0], _ROWS_AT_ONCE):
            Z = (_log1p(X[start : start + _ROWS_AT_ONCE]) - self.mean_) / self.scale_
            sums.append(kernel.matrix(Z, self.support_vectors_, self.scaling_) @ self.dual_coef_)
        return np.concatenate(sums) + self.intercept_

    def _kernel(self) -> Kernel:
        return Kernel(self.kernel, self.degree, self.gamma_, self.coef0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def _log1p(X: Matrix) -> Floats:
    values = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.float64)
    if values.min() < 0:
        raise ValueError("Negative values in data. Give counts or frequencies, never negative.")
    return np.log1p(values)
