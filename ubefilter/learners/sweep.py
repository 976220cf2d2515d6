"""Weighting and MetaCost at many cost ratios, without repeating work.

Each result is what the wrapper would hold as `estimator_`, so its labels are 0 and 1.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ubefilter.learners.base import Estimator, Matrix, read_labels
from ubefilter.learners.metacost import bagged_probability, relabel
from ubefilter.learners.weighting import cost_weights
from ubefilter.learners.wrapper import fit_copy


def weighting_sweep(
    estimator: Estimator, X: Matrix, y: ArrayLike, cost_ratios: Iterable[float]
) -> list[Estimator]:
    _, spam = read_labels(y)
    ones = np.ones(len(spam))
    return [fit_copy(estimator, X, spam, cost_weights(spam, ones, ratio)) for ratio in cost_ratios]


def metacost_sweep(
    estimator: Estimator,
    X: Matrix,
    y: ArrayLike,
    cost_ratios: Iterable[float],
    seed: int,
    bags: int = 10,
) -> list[Estimator]:
    """One bag serves every ratio, and ratios that relabel alike get the very same object."""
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
