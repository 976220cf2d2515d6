from types import SimpleNamespace

import numpy as np
import pytest

from ubefilter.features.formats import NEWEST
from ubefilter.retraining.adjusting import PENALTY, Goals, fit_adjustment
from ubefilter.retraining.resemblance import NEAR, Resemblance


def slots(seed, size=400):
    rng = np.random.default_rng(seed)
    return np.unique(rng.integers(0, NEWEST.bounds[-2], size)).astype(np.uint32)


def points(adjustment, own):
    return adjustment.score(SimpleNamespace(slots=own))


def goals(good, wanted=8.0, weight=1.0):
    is_spam = np.arange(good + 5) >= good
    rows = [slots(seed) for seed in range(good + 5)]
    return Goals(rows, is_spam, np.where(is_spam, wanted, 0), np.where(is_spam, weight, 1))


@pytest.mark.parametrize("good", [0, 5, 40])
def test_the_stored_adjustment_moves_each_message_as_asked_and_others_hardly(good):
    asked = goals(good)
    adjustment = fit_adjustment(asked, NEWEST)
    found = np.array([points(adjustment, own) for own in asked.slots])
    assert (found[asked.is_spam] > 7).all() and (found[~asked.is_spam] < 0.5).all()
    assert abs(points(adjustment, slots(999))) < 1


def test_a_weak_label_cannot_move_its_message_past_its_limit():
    asked = goals(40, weight=0.02)
    assert 0 < points(fit_adjustment(asked, NEWEST), asked.slots[-1]) < 1.2 * 0.02 * PENALTY


def test_there_is_no_adjustment_if_no_score_has_to_move():
    assert fit_adjustment(goals(40, wanted=-1.0), NEWEST) is None


@pytest.mark.parametrize("seed", range(5))
def test_near_copies_are_those_that_a_plain_comparison_of_sets_finds(seed):
    own = slots(seed, 300)
    words = [np.union1d(own[::step], slots(100 + n, 15 * n)) for n in range(30) for step in (1, 2)]
    rows, shares = Resemblance(words).near(0)
    plain = [len(np.intersect1d(own, each)) / len(np.union1d(own, each)) for each in words]
    assert rows.tolist() == [row for row, share in enumerate(plain) if row and share >= NEAR]
    assert len(rows) > 10 and shares.tolist() == pytest.approx([plain[row] for row in rows])
