"""Measures of a filter's decisions, and of the ranking behind them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]
Labels = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Confusion:
    """Spam is the positive class. A measure with nothing to divide by is NaN."""

    tp: float
    fp: float
    fn: float
    tn: float

    @classmethod
    def count(cls, flagged: Labels, is_spam: Labels) -> "Confusion":
        tn, fn, fp, tp = np.bincount(2 * flagged + is_spam, minlength=4).tolist()
        return cls(tp, fp, fn, tn)

    @classmethod
    def at_rates(cls, fp_rate: float, tp_rate: float, ham: int, spam: int) -> "Confusion":
        return cls(tp_rate * spam, fp_rate * ham, (1 - tp_rate) * spam, (1 - fp_rate) * ham)

    @property
    def recall(self) -> float:
        return _share(self.tp, self.tp + self.fn)

    @property
    def fp_rate(self) -> float:
        return _share(self.fp, self.fp + self.tn)

    @property
    def precision(self) -> float:
        return _share(self.tp, self.tp + self.fp)

    @property
    def f1(self) -> float:
        return _share(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    def cost(self, cost_ratio: float) -> float:
        return cost_ratio * self.fp + self.fn

    def weighted_error(self, cost_ratio: float) -> float:
        return _share(self.cost(cost_ratio), cost_ratio * (self.tn + self.fp) + self.tp + self.fn)

    def weighted_accuracy(self, cost_ratio: float) -> float:
        return 1 - self.weighted_error(cost_ratio)

    def total_cost_ratio(self, cost_ratio: float) -> float:
        """How many times cheaper than no filter. The paper misprints the numerator."""
        cost = self.cost(cost_ratio)
        return (self.tp + self.fn) / cost if cost else math.inf


def _share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def auc(scores: Scores, is_spam: Labels) -> float:
    """The chance that a spam outscores a good message; a tie counts half."""
    ham, spam = np.sort(scores[~is_spam]), scores[is_spam]
    below = np.searchsorted(ham, spam, "left") + np.searchsorted(ham, spam, "right")
    return _share(float(below.sum()) / 2, len(ham) * len(spam))


def recall_at(scores: Scores, is_spam: Labels, fp_rate: float) -> float:
    """The most spam that any threshold catches without exceeding this false-positive rate."""
    ham = np.sort(scores[~is_spam])[::-1]
    allowed = math.floor(fp_rate * len(ham) + 1e-9)
    return float(np.mean(scores[is_spam] > ham[allowed])) if allowed < len(ham) else 1.0


def reliability(scores: Scores, is_spam: Labels) -> float:
    """The squared Gini coefficient: 1 if the scores part the classes, 0 if they are no help."""
    return max(2 * float(np.nan_to_num(auc(scores, is_spam))) - 1, 0.0) ** 2
