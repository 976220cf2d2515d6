"""C4.5's choice of a test, by gain ratio among the tests of at least average gain."""

from dataclasses import dataclass
from math import log, log1p

import numpy as np

from ubefilter.learners.base import Floats
from ubefilter.learners.bitsets import Bitsets, Subset

EPSILON = 1e-6
"""Weights and ratios that are closer than this are equal."""
GAIN_SLACK = 1e-3 * log(2)
"""A test may fall this far below the average gain: a thousandth of a bit, in nats."""
_TINY = 1e-300
# Products with these do in one call what would take several, and calls are most of the cost.
_SPREAD = np.array([[1, 0], [0, 1], [1, 1], [-1, 0], [0, -1], [-1, -1]], dtype=np.float64)
_GAIN = np.array([1, 1, -1, 1, 1, -1], dtype=np.float64)


@dataclass(frozen=True, slots=True)
class Branch:
    """The rows at a node, with their `Bitsets.count`."""

    subset: Subset
    counts: Floats


def entropy(ham: float, spam: float) -> float:
    """The entropy of the class in nats, times the weight."""
    if not ham or not spam:
        return 0.0
    return ham * log1p(spam / ham) + spam * log1p(ham / spam)


def best_feature(branch: Branch, min_leaf_weight: float) -> int | None:
    """The feature to test here, or None if this should be a leaf."""
    subset = branch.subset
    total, least = subset.weight, max(min_leaf_weight - EPSILON, EPSILON)
    if subset.errors < EPSILON or total < 2 * least:
        return None
    having = branch.counts[0] + branch.counts[1]
    allowed = ((having >= least) & (having <= total - least)).nonzero()[0]
    if not len(allowed):
        return None

    # Rows: ham, spam and both with the feature, then the same three without it.
    table = _SPREAD.dot(branch.counts.take(allowed, axis=1))
    table[3] += subset.ham
    table[4] += subset.spam
    table[5] += total
    np.maximum(table, _TINY, out=table)
    table *= np.log(table)
    gain = _GAIN.dot(table) + entropy(subset.ham, subset.spam)
    ratio = gain / (total * log(total) - table[2] - table[5])
    ratio *= gain >= max(gain.sum() / len(gain) - GAIN_SLACK * total, EPSILON)

    best = ratio[ratio.argmax()]
    return int(allowed[(ratio >= best - EPSILON).argmax()]) if best > EPSILON else None


def divide(data: Bitsets, branch: Branch, feature: int) -> tuple[Branch, Branch]:
    """The rows without the feature, and those with it."""
    present = branch.subset.rows & data.having(feature)
    absent = branch.subset.rows ^ present
    # Count only the fewer rows, so that no row is counted more than log2(n) times.
    if present.bit_count() <= absent.bit_count():
        with_it = data.count(present)
        without = branch.counts - with_it
    else:
        without = data.count(absent)
        with_it = branch.counts - without
    return Branch(data.subset(absent), without), Branch(data.subset(present), with_it)
