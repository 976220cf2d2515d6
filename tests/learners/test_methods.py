"""Threshold, Weighting and MetaCost, alone and swept over cost ratios."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from ubefilter.learners.c45 import C45
from ubefilter.learners.metacost import MetaCost, metacost_sweep, relabel
from ubefilter.learners.naive_bayes import NaiveBayes
from ubefilter.learners.ratios import COST_RATIOS, ratio_code
from ubefilter.learners.svm import LinearSVM
from ubefilter.learners.threshold import Threshold, cheapest_threshold, held_out_scores
from ubefilter.learners.weighting import Weighting, cost_weights, weighting_sweep

_random = np.random.default_rng(0)
y = (_random.random(400) < 0.4).astype(int)
X = (_random.random((400, 10)) < np.array([0.25, 0.5])[y, None]).astype(float)


def test_there_are_41_ratios_with_the_papers_codes():
    codes = [ratio_code(ratio) for ratio in COST_RATIOS]
    assert len(set(codes)) == 41
    assert sorted(COST_RATIOS) == list(COST_RATIOS)
    assert {"i1000", "i040", "i005", "001", "005", "200", "1000"} <= set(codes)


@pytest.mark.parametrize("method", [Threshold, Weighting, MetaCost])
@pytest.mark.parametrize("inner", [NaiveBayes(), C45(), LogisticRegression()], ids=repr)
def test_dearer_false_positives_mean_fewer_of_them(method, inner):
    flagged = [method(inner, r).fit(X, y).predict(X[y == 0]).sum() for r in (0.001, 1, 1000)]
    assert flagged[0] > flagged[1] > flagged[2]


@pytest.mark.parametrize("method", [Threshold, Weighting, MetaCost])
@pytest.mark.parametrize("ratio", [0, -1, np.inf, np.nan])
def test_a_senseless_ratio_is_refused(method, ratio):
    with pytest.raises(ValueError, match="cost_ratio"):
        method(NaiveBayes(), ratio).fit(X, y)


def test_weights_sum_to_the_number_of_messages():
    weights = cost_weights(np.array([False, True, True]), np.ones(3), 10)
    assert weights == pytest.approx([2.5, 0.25, 0.25])


def test_metacost_labels_spam_only_past_the_break_even_probability():
    assert relabel(np.array([0.5, 0.89, 0.91]), 9).tolist() == [False, False, True]


@given(
    st.lists(st.tuples(st.integers(-5, 5), st.booleans()), min_size=1), st.sampled_from(COST_RATIOS)
)
def test_no_threshold_is_cheaper_than_the_chosen_one(messages, ratio):
    scores, spam = map(np.array, zip(*messages, strict=True))

    def cost(cut):
        return ratio * np.sum((scores > cut) & ~spam) + np.sum((scores <= cut) & spam)

    chosen = cheapest_threshold(scores, spam, np.ones(len(spam)), ratio)
    assert cost(chosen) == pytest.approx(min(map(cost, range(-6, 6))))


def test_a_threshold_is_not_chosen_on_memorised_messages():
    noise = np.random.default_rng(1).random((len(y), 3))
    scores = held_out_scores(KNeighborsClassifier(1), noise, y == 1, np.ones(len(y)), 3)
    assert np.mean((scores > 0) == y) < 0.65


@pytest.mark.parametrize("inner", [C45(), LinearSVM()], ids=repr)
def test_sweeps_give_what_the_wrappers_give(inner):
    ratios = [0.2, 1, 5]
    swept = weighting_sweep(inner, X, y, ratios) + metacost_sweep(inner, X, y, ratios, seed=7)
    wrappers = [Weighting(inner, ratio) for ratio in ratios]
    wrappers += [MetaCost(inner, ratio, random_state=7) for ratio in ratios]
    for fitted, wrapper in zip(swept, wrappers, strict=True):
        assert np.array_equal(fitted.decision_function(X), wrapper.fit(X, y).decision_function(X))


def test_equal_relabellings_share_one_fit():
    # Ten votes can't tell one high ratio from another.
    even, high, higher = metacost_sweep(LinearSVM(), X, y, [1, 100, 1000], seed=0)
    assert high is higher
    assert even is not high
