"""C4.5's choice of a test, by gain ratio among the tests of at least average gain."""

from dataclasses import dataclass
from math import log

import numpy as np

from ubefilter.learners.base import Floats
from ubefilter.learners.bitsets import Bitsets, Subset

EPSILON = 1e-6
"""Weights and ratios that are closer than this are equal."""
GAIN_SLACK = 1e-3 * log(2)
"""A test may fall this far below the average gain: a thousandth of a bit, in nats."""
_TINY = 1e-300


@dataclass(frozen=True, slots=True)
class Branch:
    """The rows at a node, with their `Bitsets.count`."""

    subset: Subset
    counts: Floats


def entropy(ham: float, spam: float) -> float:
    """The entropy of the class in nats, times the weight."""
    total = ham + spam
    return sum(part * log(total / part) for part in (ham, spam) if part > 0)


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
    table = np.empty((6, len(allowed)))
    branch.counts.take(allowed, axis=1, out=table[:2], mode="clip")
    having.take(allowed, out=table[2], mode="clip")
    np.subtract([[subset.ham], [subset.spam], [total]], table[:3], out=table[3:])
    np.maximum(table, _TINY, out=table)
    table *= np.log(table)
    ham, spam, sizes = table[:3] + table[3:]
    gain = entropy(subset.ham, subset.spam) + ham + spam - sizes
    ratio = gain / (total * log(total) - sizes)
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
