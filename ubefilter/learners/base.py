"""What all our estimators share: checked input, two labels, and the sign of the decision."""

from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

# Neither SciPy nor scikit-learn ships types.
Matrix: TypeAlias = Any
"""One row a message, sparse or dense."""
Estimator: TypeAlias = Any
"""Any scikit-learn classifier."""
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]


def read_labels(y: ArrayLike) -> tuple[NDArray[Any], Flags]:
    """The labels of ham and of spam (the greater), and which rows are spam.

    MetaCost can relabel a whole training set as one class, so a lone 0 or 1 keeps its meaning.
    """
    labels = np.asarray(y)
    classes = np.unique(labels)
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported. y has {len(classes)} labels; "
            "give one for ham and one for spam."
        )
    if len(classes) == 1:
        known = classes[0] in (0, 1)
        classes = np.array([0, 1], dtype=labels.dtype) if known else classes.repeat(2)
    return classes, labels != classes[0]


def presence(X: Matrix) -> Matrix:
    """A boolean CSR matrix that stores just the cells above zero."""
    return sparse.csr_array(X > 0)


class Learner(ClassifierMixin, BaseEstimator):
    """A subclass sees spam as True, and only rows of positive weight."""

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self._learn(*self._read(X, y, sample_weight)[:3])
        return self

    def _read(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Matrix, Flags, Floats, Indices]:
        """The rows of positive weight, with their labels, weights and numbers."""
        X, y = validate_data(self, X, y, accept_sparse="csr")
        check_classification_targets(y)
        self.classes_, spam = read_labels(y)
        weights = _read_weights(sample_weight, len(spam))
        kept = np.flatnonzero(weights)
        return X if weights.all() else X[kept], spam[kept], weights[kept], kept

    def decision_function(self, X: Matrix) -> Floats:
        """Higher is spammier, and above zero is spam."""
        return self._decide(self._checked(X))

    def predict(self, X: Matrix) -> NDArray[Any]:
        spam = self.decision_function(X) > 0
        return self.classes_.take(spam.astype(np.intp))

    def _checked(self, X: Matrix) -> Matrix:
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse="csr", reset=False)

    def _learn(self, X: Matrix, spam: Flags, weights: Floats) -> None:
        raise NotImplementedError

    def _decide(self, X: Matrix) -> Floats:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags


class LinearLearner(Learner):
    """Decides by `X @ coef_ + intercept_`."""

    def _learn(self, X: Matrix, spam: Flags, weights: Floats) -> None:
        if spam.all() or not spam.any():
            self.coef_, self.intercept_ = np.zeros(X.shape[1]), 1.0 if spam[0] else -1.0
        else:
            self.coef_, self.intercept_ = self._hyperplane(X, spam, weights)

    def _decide(self, X: Matrix) -> Floats:
        return np.asarray(X @ self.coef_ + self.intercept_)

    def _hyperplane(self, X: Matrix, spam: Flags, weights: Floats) -> tuple[Floats, float]:
        raise NotImplementedError


def both_classes(spam_probability: Floats) -> Floats:
    """The two columns that `predict_proba` returns."""
    return np.column_stack([1 - spam_probability, spam_probability])


def by_class(spam: Flags, weights: Floats) -> Floats:
    """The weights in two rows: those of ham, then those of spam, with zero for the other class."""
    return np.stack([weights * ~spam, weights * spam])


def _read_weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; give one for each of {rows}.")
    if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must be finite, not negative, and not all zero.")
    return weights
