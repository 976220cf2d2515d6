"""Domingos's MetaCost: give each message its cheapest label under a bag of models, and retrain."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ubefilter.learners.base import Estimator, Flags, Floats, Matrix, read_labels
from ubefilter.learners.ratios import check_ratio
from ubefilter.learners.wrapper import Retrainer, fit_copy, spam_probability


def bagged_probability(
    estimator: Estimator, X: Matrix, spam: Flags, weights: Floats, bags: int, seed: int | None
) -> Floats:
    """Each message's probability of spam, averaged over models of bootstrap samples."""
    if bags < 1:
        raise ValueError(f"bags is {bags}; it must be at least 1.")
    random, size = np.random.default_rng(seed), len(spam)
    total = np.zeros(size)
    for _ in range(bags):
        drawn = np.sort(random.choice(size, size, p=weights / weights.sum()))
        total += spam_probability(fit_copy(estimator, X[drawn], spam[drawn], np.ones(size)), X)
    return total / bags


def relabel(probability: Floats, cost_ratio: float) -> Flags:
    """Spam wherever accepting is expected to cost more than flagging."""
    check_ratio(cost_ratio)
    return probability > cost_ratio * (1 - probability)


class MetaCost(Retrainer):
    """For any estimator; one without probabilities votes."""

    def __init__(
        self,
        estimator: Estimator,
        cost_ratio: float = 1.0,
        bags: int = 10,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.cost_ratio = cost_ratio
        self.bags = bags
        self.random_state = random_state

    def _learn(self, X: Matrix, spam: Flags, weights: Floats) -> None:
        bagged = bagged_probability(self.estimator, X, spam, weights, self.bags, self.random_state)
        self.estimator_ = fit_copy(self.estimator, X, relabel(bagged, self.cost_ratio), weights)


def metacost_sweep(
    estimator: Estimator,
    X: Matrix,
    y: ArrayLike,
    cost_ratios: Iterable[float],
    seed: int,
    bags: int = 10,
) -> list[Estimator]:
    """What `MetaCost` would hold as `estimator_` at each ratio.

    One bag serves every ratio, and ratios that relabel alike get the very same object.
    """
    _, spam = read_labels(y)
    ones = np.ones(len(spam))
    probability = bagged_probability(estimator, X, spam, ones, bags, seed)
    fits: dict[bytes, Estimator] = {}
    sweep = []
    for ratio in cost_ratios:
        labels = relabel(probability, ratio)
        key = labels.tobytes()
        if key not in fits:
            fits[key] = fit_copy(estimator, X, labels, ones)
        sweep.append(fits[key])
    return sweep
