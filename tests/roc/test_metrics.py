import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta
from sklearn.metrics import roc_auc_score

from ubefilter.roc.intervals import lower_bound, trials_needed, upper_bound
from ubefilter.roc.metrics import Confusion, auc, recall_at


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30))
def test_auc_agrees_with_scikit_learn_ties_included(pairs):
    scores, labels = map(np.array, zip(*pairs, (2, True), (2, False), strict=True))
    assert auc(scores * 1.0, labels) == pytest.approx(roc_auc_score(labels, scores))


def test_recall_at_a_rate_does_not_split_a_tie_with_good_mail():
    scores, is_spam = np.array([3.0, 2, 2, 1, 0]), np.array([True, True, False, True, False])
    assert [recall_at(scores, is_spam, rate) for rate in (0, 0.5)] == [1 / 3, 1]


def test_measures_of_a_confusion_matrix():
    confusion = Confusion(tp=80, fp=2, fn=20, tn=198)
    assert (confusion.recall, confusion.fp_rate) == (0.8, 0.01)
    assert confusion.f1 == pytest.approx(160 / 182)
    assert confusion.weighted_error(9) == pytest.approx(38 / 1900)
    assert confusion.total_cost_ratio(9) == pytest.approx(100 / 38)
    assert math.isnan(Confusion(0, 0, 5, 5).precision)


@given(st.integers(1, 300), st.integers(1, 50_000))
def test_bounds_are_those_of_clopper_and_pearson(events, others):
    trials = events + others
    assert upper_bound(events, trials) == pytest.approx(beta.ppf(0.95, events + 1, others))
    assert lower_bound(events, trials) == pytest.approx(beta.ppf(0.05, events, others + 1))


@pytest.mark.parametrize("rate", [0.1, 0.001, 0.00005])
def test_the_trials_needed_are_just_enough(rate):
    needed = trials_needed(rate)
    assert upper_bound(0, needed) <= rate < upper_bound(0, needed - 1)
