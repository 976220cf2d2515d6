"""The Threshold method: train as usual, and flag from the score that was cheapest in validation."""

import numpy as np

from ubefilter.learners.base import Estimator, Flags, Floats, Learner, Matrix, by_class
from ubefilter.learners.ratios import check_ratio
from ubefilter.learners.wrapper import fit_copy, spamminess


def cheapest_threshold(scores: Floats, spam: Flags, weights: Floats, cost_ratio: float) -> float:
    """The score above which to flag: halfway between two seen, or infinite for all or nothing."""
    check_ratio(cost_ratio)
    values, rank = np.unique(scores, return_inverse=True)
    hams, spams = (np.bincount(rank, weights=row) for row in by_class(spam, weights))
    cuts = np.concatenate([[-np.inf], (values[:-1] + values[1:]) / 2, [np.inf]])
    # Against flagging everything, each score that is let through misses spam and saves ham.
    costs = np.concatenate([[0], np.cumsum(spams - cost_ratio * hams)])
    return float(cuts[np.flatnonzero(costs <= costs.min() + 1e-9)[-1]])


def held_out_scores(
    estimator: Estimator, X: Matrix, spam: Flags, weights: Floats, folds: int
) -> Floats:
    """Each message's score from a model that never saw it.

    Each class is cut into runs of neighbouring rows, which keeps a campaign on one side.
    """
    if not 2 <= folds <= len(spam):
        raise ValueError(f"folds is {folds}; it must be from 2 to n_samples={len(spam)}.")
    fold = np.empty(len(spam), dtype=np.intp)
    hams, spams = np.flatnonzero(~spam), np.flatnonzero(spam)
    fold[hams] = np.arange(len(hams)) * folds // max(len(hams), 1)
    # Rounding the other way keeps a lone ham and a lone spam in different folds.
    fold[spams] = (np.arange(1, len(spams) + 1) * folds - 1) // max(len(spams), 1)
    scores = np.empty(len(spam))
    for held in np.unique(fold):
        train, test = np.flatnonzero(fold != held), np.flatnonzero(fold == held)
        fitted = fit_copy(estimator, X[train], spam[train], weights[train])
        scores[test] = spamminess(fitted, X[test])
    return scores


class Threshold(Learner):
    """For any estimator. The decision is that of `estimator_` less `threshold_`."""

    def __init__(self, estimator: Estimator, cost_ratio: float = 1.0, folds: int = 3) -> None:
        self.estimator = estimator
        self.cost_ratio = cost_ratio
        self.folds = folds

    def _learn(self, X: Matrix, spam: Flags, weights: Floats) -> None:
        scores = held_out_scores(self.estimator, X, spam, weights, self.folds)
        self.threshold_ = cheapest_threshold(scores, spam, weights, self.cost_ratio)
        self.estimator_ = fit_copy(self.estimator, X, spam, weights)

    def _decide(self, X: Matrix) -> Floats:
        # Metrics refuse infinite scores, so "all" and "nothing" are just very far away.
        return spamminess(self.estimator_, X) - min(max(self.threshold_, -1e9), 1e9)
