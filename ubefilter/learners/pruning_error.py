"""C4.5's pessimistic estimate of the errors that a leaf will make on new messages."""

from math import sqrt
from statistics import NormalDist

from ubefilter.learners.bitsets import Subset
from ubefilter.learners.splits import EPSILON

SIMPLICITY_BONUS = 0.1 + EPSILON
"""The simpler of two trees wins unless it is expected to make this many more errors."""


class Pessimist:
    """Takes the upper end of a one-sided confidence interval for a leaf's error rate."""

    def __init__(self, confidence: float) -> None:
        if not 0 < confidence <= 0.5:
            raise ValueError(f"confidence is {confidence}; it must be above 0 and at most 0.5.")
        self._confidence = confidence
        self._z = NormalDist().inv_cdf(1 - confidence)

    def errors(self, leaf: Subset) -> float:
        weight, seen = leaf.weight, leaf.errors
        if seen >= 1:
            return self._wilson(weight, seen)
        # The normal approximation is poor below one error, so run a line from the exact bound
        # for none.
        none: float = weight * (1 - self._confidence ** (1 / weight))
        return none + seen * (self._wilson(weight, 1) - none)

    def _wilson(self, weight: float, seen: float) -> float:
        """The Wilson score bound with a continuity correction, as a number of errors."""
        corrected, square = seen + 0.5, self._z**2
        if corrected >= weight:
            return max(weight, seen)
        spread = self._z * sqrt(corrected * (1 - corrected / weight) + square / 4)
        return weight * (corrected + square / 2 + spread) / (weight + square)
