"""Frank and Witten's PART: a list of rules, each the largest leaf of a partial C4.5 tree."""

from dataclasses import dataclass, field
from math import log

import numpy as np

from ubefilter.learners.base import Flags, Floats, Learner, Matrix, both_classes, presence
from ubefilter.learners.bitsets import Bitsets, Subset
from ubefilter.learners.pruning_error import SIMPLICITY_BONUS, Pessimist
from ubefilter.learners.splits import EPSILON, Branch, best_feature, divide, entropy


@dataclass(frozen=True, slots=True)
class Rule:
    conditions: tuple[tuple[int, bool], ...]
    """Each is a feature, and whether it must be present or absent."""
    spam_probability: float


class PART(Learner):
    """The first rule that matches decides, and the last has no conditions.

    A feature is present if it is above zero. The decision is the probability less 0.5.
    """

    def __init__(self, confidence: float = 0.25, min_leaf_weight: float = 2.0) -> None:
        self.confidence = confidence
        self.min_leaf_weight = min_leaf_weight

    def predict_proba(self, X: Matrix) -> Floats:
        return both_classes(self.decision_function(X) + 0.5)

    def _learn(self, X: Matrix, spam: Flags, weights: Floats) -> None:
        pessimist = Pessimist(self.confidence)
        data = Bitsets(X, spam, weights)
        rows = data.everything.rows
        counts = data.count(rows)
        self.rules_: list[Rule] = []
        while rows:
            uncovered = Branch(data.subset(rows), counts)
            leaf = _best_leaf(data, uncovered, self.min_leaf_weight, pessimist)
            self.rules_.append(Rule(tuple(leaf.path[::-1]), leaf.subset.spam_probability))
            rows ^= leaf.subset.rows
            counts = counts - data.count(leaf.subset.rows)

    def _decide(self, X: Matrix) -> Floats:
        tested = sorted({feature for rule in self.rules_ for feature, _ in rule.conditions})
        has = presence(X[:, tested]).toarray()
        probability = np.empty(X.shape[0])
        unmatched = np.arange(X.shape[0])
        for rule in self.rules_:
            columns = np.searchsorted(tested, [feature for feature, _ in rule.conditions])
            wanted = np.array([present for _, present in rule.conditions], dtype=bool)
            matches = (has[np.ix_(unmatched, columns)] == wanted).all(axis=1)
            probability[unmatched[matches]] = rule.spam_probability
            unmatched = unmatched[~matches]
        return probability - 0.5


@dataclass(frozen=True, slots=True)
class _Leaf:
    """The largest leaf of an explored subtree."""

    subset: Subset
    path: list[tuple[int, bool]] = field(default_factory=list)
    """The conditions from the leaf upwards; none if the subtree is the leaf itself."""


@dataclass(slots=True)
class _Fork:
    """A test whose branches are being explored."""

    subset: Subset
    feature: int
    first_side: bool
    second: Branch
    first_leaf: _Leaf | None = None


def _best_leaf(data: Bitsets, branch: Branch, min_weight: float, pessimist: Pessimist) -> _Leaf:
    """Explore the purer branch first, and the other only if that one ends as a single leaf."""
    forks: list[_Fork] = []
    while True:
        while (feature := best_feature(branch, min_weight)) is not None:
            sides = divide(data, branch, feature)
            first = _impurity(sides[1].subset) < _impurity(sides[0].subset) - EPSILON
            forks.append(_Fork(branch.subset, feature, first, sides[not first]))
            branch = sides[first]
        leaf = _Leaf(branch.subset)
        while forks and (leaf.path or forks[-1].first_leaf):
            leaf = _close(forks.pop(), leaf, pessimist)
        if not forks:
            return leaf
        forks[-1].first_leaf, branch = leaf, forks[-1].second


def _impurity(subset: Subset) -> float:
    return entropy(subset.ham, subset.spam) / (subset.weight * log(2))


def _close(fork: _Fork, last: _Leaf, pessimist: Pessimist) -> _Leaf:
    """The largest leaf under a fork, given that of the branch explored last."""
    side = fork.first_side
    if fork.first_leaf:
        absent, present = (last, fork.first_leaf) if side else (fork.first_leaf, last)
        if not last.path:
            as_is = pessimist.errors(absent.subset) + pessimist.errors(present.subset)
            if pessimist.errors(fork.subset) <= as_is + SIMPLICITY_BONUS:
                return _Leaf(fork.subset)
        side = present.subset.weight > absent.subset.weight + EPSILON
        last = present if side else absent
    last.path.append((fork.feature, side))
    return last
