"""The Weighting method: train with each message weighted by the cost of getting it wrong."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ubefilter.learners.base import Estimator, Flags, Floats, Matrix, read_labels
from ubefilter.learners.ratios import check_ratio
from ubefilter.learners.wrapper import Retrainer, fit_copy


def cost_weights(spam: Flags, weights: Floats, cost_ratio: float) -> Floats:
    """Ham weighs `cost_ratio` times more than before, and the sum is the number of messages.

    The sum matters: leaf sizes, Laplace estimates and the SVM's C all count in messages.
    """
    check_ratio(cost_ratio)
    costs = weights * np.where(spam, 1.0, cost_ratio)
    return np.asarray(costs * (len(costs) / costs.sum()))


class Weighting(Retrainer):
    """For any estimator whose `fit` takes `sample_weight`."""

    def __init__(self, estimator: Estimator, cost_ratio: float = 1.0) -> None:
        self.estimator = estimator
        self.cost_ratio = cost_ratio

    def _learn(self, X: Matrix, spam: Flags, weights: Floats) -> None:
        weights = cost_weights(spam, weights, self.cost_ratio)
        self.estimator_ = fit_copy(self.estimator, X, spam, weights)


def weighting_sweep(
    estimator: Estimator, X: Matrix, y: ArrayLike, cost_ratios: Iterable[float]
) -> list[Estimator]:
    """What `Weighting` would hold as `estimator_` at each ratio."""
    _, spam = read_labels(y)
    ones = np.ones(len(spam))
    return [fit_copy(estimator, X, spam, cost_weights(spam, ones, ratio)) for ratio in cost_ratios]
