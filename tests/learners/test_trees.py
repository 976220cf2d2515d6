import inspect
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ubefilter.learners.bitsets import Bitsets, Subset
from ubefilter.learners.c45 import C45
from ubefilter.learners.part import PART, Rule
from ubefilter.learners.pruning_error import Pessimist
from ubefilter.learners.splits import Branch, best_feature


def table(*groups):
    """Rows from (features, hams, spams)."""
    X = [row for row, hams, spams in groups for _ in range(hams + spams)]
    return np.array(X), np.concatenate([[0] * hams + [1] * spams for _, hams, spams in groups])


def noisy(seed, rows=300):
    random = np.random.default_rng(seed)
    X = random.random((rows, 12)) < 0.3
    return X, X[:, :4].sum(axis=1) + random.normal(0, 0.7, rows) > 1.5


@given(seed=st.integers(0, 999), distinct=st.sampled_from([1, 3, 1000]), rows=st.integers(1, 300))
def test_bitsets_count_as_a_matrix_product_does(seed, distinct, rows):
    X, spam = noisy(seed, rows)
    weights = np.random.default_rng(seed).integers(1, distinct + 1, rows) / 7
    data = Bitsets(X, spam, weights)
    chosen = data.everything.rows & ~data.having(0)
    kept = np.stack([weights * ~spam, weights * spam]) * ~X[:, 0]
    assert np.allclose(data.count(chosen), kept @ X)
    assert np.allclose([data.subset(chosen).ham, data.subset(chosen).spam], kept.sum(axis=1))


@pytest.mark.parametrize(("weight", "rate"), [(1, 0.750), (6, 0.206), (9, 0.143)])
def test_a_pure_leaf_gets_the_exact_binomial_bound(weight, rate):
    assert Pessimist(0.25).errors(Subset(0, weight, 0)) / weight == pytest.approx(rate, abs=1e-3)


def first_test(X, y):
    data = Bitsets(X, y == 1, np.ones(len(y)))
    return best_feature(Branch(data.everything, data.count(data.everything.rows)), 2)


# Gain 0.19 bits and ratio 0.19 for feature 0; 0.17 and 0.28 for feature 1; none for feature 2.
RIVALS = table(
    *[((0, 0, z), 75, 25) for z in (0, 1)],
    *[((1, 0, z), 25, 45) for z in (0, 1)],
    *[((1, 1, z), 0, 30) for z in (0, 1)],
)


def test_gain_ratio_prefers_a_small_pure_branch_to_a_slightly_higher_gain():
    assert first_test(*RIVALS) == 1


def test_a_test_of_less_than_average_gain_is_passed_over():
    X, y = RIVALS
    assert first_test(X[:, :2], y) == 0


def test_a_subtree_is_raised_over_a_test_that_it_makes_needless():
    tree = C45().fit(*RIVALS).tree_
    assert tree.feature.tolist() == [0, -1, -1]
    assert tree.spam_probability.tolist() == [0.5, 0.25, 0.75]


@pytest.mark.parametrize(("weight", "nodes"), [(1.9, 1), (2.0, 3)])
def test_a_leaf_needs_the_minimum_weight(weight, nodes):
    X, y = table(((0,), 20, 0), ((1,), 0, 1))
    assert len(C45().fit(X, y, np.where(y, weight, 1)).tree_.feature) == nodes


def test_a_split_that_gains_too_little_is_pruned():
    X, y = table(((0,), 6, 4), ((1,), 4, 5))
    assert C45().fit(X, y).tree_.feature.tolist() == [-1]
    assert PART().fit(X, y).rules_ == [Rule((), 9 / 19)]


def test_the_first_rule_is_the_largest_leaf():
    X, y = table(((0, 0), 50, 0), ((0, 1), 0, 10), ((1, 0), 0, 30))
    assert PART().fit(X, y).rules_ == [Rule(((0, False), (1, False)), 0.0), Rule((), 1.0)]


@pytest.mark.parametrize("seed", range(10))
def test_each_leaf_holds_the_spam_share_of_the_rows_that_reach_it_after_pruning(seed):
    X, y = noisy(seed)
    weights = np.random.default_rng(seed).uniform(0.2, 3, len(y))
    fitted = C45().fit(X, y, weights)
    tree, reaching = fitted.tree_, {0: np.ones(len(y), dtype=bool)}
    for node, feature in enumerate(tree.feature):
        rows = reaching[node]
        share = np.average(y[rows], weights=weights[rows])
        assert tree.spam_probability[node] == pytest.approx(share)
        if feature < 0:
            assert np.allclose(fitted.decision_function(X[rows]), share - 0.5)
        else:
            reaching[tree.absent[node]] = rows & ~X[:, feature]
            reaching[tree.present[node]] = rows & X[:, feature]


@pytest.mark.parametrize("seed", range(10))
def test_each_rule_holds_the_spam_share_of_the_rows_that_it_matches_first(seed):
    X, y = noisy(seed)
    fitted = PART().fit(X, y)
    left = np.ones(len(y), dtype=bool)
    for rule in fitted.rules_:
        rows = left.copy()
        for feature, present in rule.conditions:
            rows &= X[:, feature] == present
        assert rule.spam_probability == pytest.approx(y[rows].mean())
        assert np.allclose(fitted.decision_function(X[rows]), rule.spam_probability - 0.5)
        left &= ~rows
    assert fitted.rules_[-1].conditions == ()


@pytest.mark.parametrize("learner", [C45, PART])
def test_a_tree_may_be_deeper_than_the_stack(learner):
    depth = 200
    X = sparse.vstack([sparse.eye_array(depth)] * 4 + [sparse.csr_array((4000, depth))])
    y = np.arange(X.shape[0]) < 4 * depth
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack()) + 100)
    try:
        predicted = learner().fit(X, y).predict(X)
    finally:
        sys.setrecursionlimit(limit)
    assert np.array_equal(predicted, y)
