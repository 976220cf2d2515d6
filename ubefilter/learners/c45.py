"""Quinlan's C4.5 on presence features: grown by gain ratio, pruned with subtree raising.

Trees on text are long chains, so nothing here recurses.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ubefilter.learners.base import Flags, Floats, Indices, Learner, Matrix, both_classes, presence
from ubefilter.learners.bitsets import Bitsets, Rows, Subset
from ubefilter.learners.pruning_error import SIMPLICITY_BONUS, Pessimist
from ubefilter.learners.splits import EPSILON, Branch, best_feature, divide

LEAF = -1
_NO_IMPROVEMENT = 1e-3


@dataclass(frozen=True, slots=True)
class Tree:
    """One entry a node. The root is 0, and children come after their parent."""

    feature: Indices
    absent: Indices
    present: Indices
    spam_probability: Floats


class C45(Learner):
    """A feature is present if it is above zero. The decision is the probability less 0.5."""

    def __init__(self, confidence: float = 0.25, min_leaf_weight: float = 2.0) -> None:
        self.confidence = confidence
        self.min_leaf_weight = min_leaf_weight

    def predict_proba(self, X: Matrix) -> Floats:
        return both_classes(self.decision_function(X) + 0.5)

    def _learn(self, X: Matrix, spam: Flags, weights: Floats) -> None:
        pessimist = Pessimist(self.confidence)
        data = Bitsets(X, spam, weights)
        root = _grow(data, self.min_leaf_weight)
        _collapse(root)
        _prune(root, data, pessimist)
        self.tree_ = _flatten(root)

    def _decide(self, X: Matrix) -> Floats:
        tree = self.tree_
        tested, column = np.unique(tree.feature.clip(min=0), return_inverse=True)
        has = presence(X[:, tested]).toarray()
        node = np.zeros(X.shape[0], dtype=np.intp)
        moving = np.arange(X.shape[0])
        while len(moving := moving[tree.feature[node[moving]] != LEAF]):
            at = node[moving]
            node[moving] = np.where(has[moving, column[at]], tree.present[at], tree.absent[at])
        return tree.spam_probability[node] - 0.5


@dataclass(slots=True, eq=False)
class _Node:
    subset: Subset
    feature: int = LEAF
    children: tuple["_Node", ...] = ()
    """The branch without the feature, then the one with it."""
    estimate: float | None = None
    """The pessimistic errors of the subtree; None until it is pruned for these rows."""

    def make_leaf(self) -> None:
        self.feature, self.children = LEAF, ()


def _grow(data: Bitsets, min_leaf_weight: float) -> _Node:
    root = _Node(data.everything)
    waiting = [(root, Branch(root.subset, data.count(root.subset.rows)))]
    while waiting:
        node, branch = waiting.pop()
        feature = best_feature(branch, min_leaf_weight)
        if feature is not None:
            branches = divide(data, branch, feature)
            node.feature, node.children = feature, tuple(_Node(b.subset) for b in branches)
            waiting.extend(zip(node.children, branches, strict=True))
    return root


def _top_down(root: _Node) -> list[_Node]:
    nodes = [root]
    for node in nodes:
        nodes.extend(node.children)
    return nodes


def _collapse(root: _Node) -> None:
    """Drop the subtrees that don't even lower the errors on the training set."""
    errors: dict[_Node, float] = {}
    for node in reversed(_top_down(root)):
        errors[node] = (
            sum(errors[c] for c in node.children) if node.children else node.subset.errors
        )
        if errors[node] >= node.subset.errors - _NO_IMPROVEMENT:
            node.make_leaf()


def _prune(root: _Node, data: Bitsets, pessimist: Pessimist) -> None:
    """From the leaves up, keep the best of a subtree, a leaf, and the subtree's larger branch."""
    waiting = [root]
    while waiting:
        node = waiting[-1]
        if unpruned := [child for child in node.children if child.estimate is None]:
            waiting += unpruned
            continue
        _prune_node(node, data, pessimist)
        if node.estimate is not None:
            waiting.pop()


def _prune_node(node: _Node, data: Bitsets, pessimist: Pessimist) -> None:
    as_leaf = pessimist.errors(node.subset)
    if not node.children:
        node.estimate = as_leaf
        return
    smaller, larger = node.children
    if smaller.subset.weight > larger.subset.weight + EPSILON:
        smaller, larger = larger, smaller
    assert smaller.estimate is not None and larger.estimate is not None
    as_is = smaller.estimate + larger.estimate
    if_raised = larger.estimate
    for leaf, rows in _descend(larger, smaller.subset.rows, data):
        if not leaf.children:
            if_raised += pessimist.errors(leaf.subset + data.subset(rows))
            if_raised -= pessimist.errors(leaf.subset)
            # More rows never lower an estimate, so raising has lost once it falls behind.
            if if_raised > as_is + SIMPLICITY_BONUS:
                break
    if as_leaf <= min(as_is, if_raised) + SIMPLICITY_BONUS:
        node.make_leaf()
        node.estimate = as_leaf
    elif if_raised <= as_is + SIMPLICITY_BONUS:
        # Only the nodes that gain rows need pruning again, and this one after them.
        for reached, rows in _descend(larger, smaller.subset.rows, data):
            reached.subset, reached.estimate = reached.subset + data.subset(rows), None
        node.feature, node.children = larger.feature, larger.children
    else:
        node.estimate = as_is


def _descend(top: _Node, rows: Rows, data: Bitsets) -> Iterator[tuple[_Node, Rows]]:
    """Each node that some of these rows reach, with those rows."""
    waiting = [(top, rows)]
    while waiting:
        node, rows = waiting.pop()
        yield node, rows
        if node.children:
            if present := rows & data.having(node.feature):
                waiting.append((node.children[1], present))
            if present != rows:
                waiting.append((node.children[0], rows ^ present))


def _flatten(root: _Node) -> Tree:
    nodes = _top_down(root)
    index = {node: position for position, node in enumerate(nodes)}
    absent, present = (
        np.array([index[node.children[side]] if node.children else LEAF for node in nodes])
        for side in (0, 1)
    )
    features = np.array([node.feature for node in nodes])
    return Tree(features, absent, present, np.array([n.subset.spam_probability for n in nodes]))
