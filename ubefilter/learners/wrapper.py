"""What the cost-sensitive wrappers need from the estimator inside them, whatever it is."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils.metaestimators import available_if

from ubefilter.learners.base import Estimator, Flags, Floats, Learner, Matrix, both_classes


def fit_copy(estimator: Estimator, X: Matrix, spam: Flags, weights: Floats) -> Estimator:
    """A copy, fitted with labels 0 and 1. Unit weights suit estimators that take none."""
    if not isinstance(estimator, Learner) and spam.all() == spam.any():
        # Most of scikit-learn refuses a training set of one class.
        always = DummyClassifier(strategy="constant", constant=int(spam[0]))
        return always.fit([[0], [0]], [0, 1])
    options = {} if (weights == 1).all() else {"sample_weight": weights}
    return clone(estimator).fit(X, spam.astype(np.intp), **options)


def spamminess(fitted: Estimator, X: Matrix) -> Floats:
    """The estimator's decision, or failing that its probability less 0.5."""
    if hasattr(fitted, "decision_function"):
        return np.asarray(fitted.decision_function(X), dtype=np.float64)
    return spam_probability(fitted, X) - 0.5


def spam_probability(fitted: Estimator, X: Matrix) -> Floats:
    """The estimator's probability, or failing that its vote."""
    if hasattr(fitted, "predict_proba"):
        return np.asarray(fitted.predict_proba(X)[:, 1], dtype=np.float64)
    return np.asarray(fitted.predict(X), dtype=np.float64)


def _has_probabilities(wrapper: Any) -> bool:
    return hasattr(wrapper.estimator, "predict_proba")


class Retrainer(Learner):
    """A wrapper that changes the training set, and leaves decisions to `estimator_`."""

    estimator_: Estimator

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Matrix) -> Floats:
        rows = self._checked(X)
        return both_classes(spam_probability(self.estimator_, rows))

    def _decide(self, X: Matrix) -> Floats:
        return spamminess(self.estimator_, X)
