import numpy as np
import pytest

from ubefilter.retraining.paired_cost_test import weigh
from ubefilter.roc.hull import Conditions

IS_SPAM = np.arange(1000) >= 500


def cost_test(new, active, cost_ratio=9, spam_rate=0.5):
    """Each model is given as its false positives and missed spam, on messages of its own."""

    def flagged(errors, start):
        flags = IS_SPAM.copy()
        flags[start : start + errors[0]] = True
        flags[500 + start : 500 + start + errors[1]] = False
        return flags

    conditions = Conditions(cost_ratio, spam_rate)
    return weigh("tag", "rival", conditions, IS_SPAM, flagged(new, 0), flagged(active, 250))


@pytest.mark.parametrize(
    ("new", "active", "is_worse"),
    [
        ((0, 0), (0, 0), False),
        ((2, 0), (0, 0), False),
        ((3, 0), (0, 0), True),
        ((0, 3), (0, 0), True),
        ((0, 55), (0, 50), False),
        ((0, 80), (0, 50), True),
        ((10, 0), (0, 20), True),
        ((0, 20), (10, 0), False),
    ],
)
def test_a_model_loses_only_by_more_than_chance_explains(new, active, is_worse):
    assert cost_test(new, active).is_worse == is_worse


def test_errors_are_priced_by_the_sites_cost_ratio_and_spam_rate():
    assert cost_test((10, 3), (0, 0), cost_ratio=4, spam_rate=0.2).new.cost == pytest.approx(163)
    assert not cost_test((10, 0), (0, 20), cost_ratio=1).is_worse


def test_an_equal_model_loses_about_one_time_in_twenty():
    rng = np.random.default_rng(0)

    def flagged():
        return rng.random(len(IS_SPAM)) < np.where(IS_SPAM, 0.9, 0.01)

    conditions = Conditions(9, 0.5)
    lost = [
        weigh("tag", "", conditions, IS_SPAM, flagged(), flagged()).is_worse for _ in range(2000)
    ]
    assert 0.03 < np.mean(lost) < 0.07
