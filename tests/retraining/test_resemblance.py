import numpy as np
import pytest

from ubefilter.retraining.resemblance import NEAR, Resemblance


def slots(seed, size):
    return np.unique(np.random.default_rng(seed).integers(0, 1 << 20, size)).astype(np.uint32)


@pytest.mark.parametrize("seed", range(5))
def test_near_copies_are_those_that_a_plain_comparison_of_sets_finds(seed):
    own = slots(seed, 300)
    words = [np.union1d(own[::step], slots(100 + n, 15 * n)) for n in range(30) for step in (1, 2)]
    rows, shares = Resemblance(words).near(0)
    plain = [len(np.intersect1d(own, each)) / len(np.union1d(own, each)) for each in words]
    assert rows.tolist() == [row for row, share in enumerate(plain) if row and share >= NEAR]
    assert len(rows) > 10 and shares.tolist() == pytest.approx([plain[row] for row in rows])
