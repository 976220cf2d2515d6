import random

import pytest

from ubefilter.model.guard import guard_factors, guarded, leeway


def test_the_worse_half_counts_in_full_whatever_the_other_says():
    for other in (-9, -1, -0.1, 0, 1):
        assert guarded(1, other, 0) == guarded(other, 1, 0) == 2


def test_halves_add_up_while_they_disagree_by_no_more_than_the_handicap():
    assert guarded(1, -1, 2) == guarded(1, -1, None) == 0
    assert guarded(1, -5, 2) == 0


def lenient(header, body):
    return guarded(header, body, leeway(header, body))


def test_both_halves_count_only_while_neither_accuses():
    assert lenient(-0.3, -0.9) == pytest.approx(-1.2)
    assert lenient(0.1, -0.9) == lenient(-0.9, 0.1) == pytest.approx(0.2)


def test_a_more_spam_like_half_never_lowers_the_score():
    rng = random.Random(0)
    for _ in range(1000):
        header, body, rise = rng.uniform(-1, 1), rng.uniform(-1, 1), rng.uniform(0, 0.2)
        assert lenient(header + rise, body) >= lenient(header, body) - 1e-12


def test_the_explanations_factors_add_up_to_the_score_and_turn_no_evidence_round():
    rng = random.Random(0)
    for _ in range(1000):
        header, body, handicap = rng.uniform(-2, 2), rng.uniform(-2, 2), rng.choice([0, 2, None])
        of_header, of_body = guard_factors(header, body, handicap)
        whole = guarded(header, body, handicap)
        assert of_header * header + of_body * body == pytest.approx(whole)
        assert min(of_header, of_body) >= 0
