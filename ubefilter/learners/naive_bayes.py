"""Bernoulli naive Bayes with Laplace estimates."""

import numpy as np
from scipy.special import expit, logit

from ubefilter.learners.base import (
    Flags,
    Floats,
    LinearLearner,
    Matrix,
    both_classes,
    by_class,
)


class NaiveBayes(LinearLearner):
    """For features that are 0 or 1. The decision is the log odds of spam."""

    def predict_proba(self, X: Matrix) -> Floats:
        return both_classes(expit(self.decision_function(X)))

    def _hyperplane(self, X: Matrix, spam: Flags, weights: Floats) -> tuple[Floats, float]:
        class_weights = by_class(spam, weights)
        totals = class_weights.sum(axis=1)
        likelihood = (class_weights @ (X > 0) + 1) / (totals[:, None] + 2)
        # A message with no term at all has the intercept; each term swaps absence for presence.
        empty = np.log1p(totals) + np.log1p(-likelihood).sum(axis=1)
        return logit(likelihood[1]) - logit(likelihood[0]), float(empty[1] - empty[0])
