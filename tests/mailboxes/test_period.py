import numpy as np
import pytest

from ubefilter.mailboxes.period import common_period


def period_of(ham, spam, seed=0):
    """Each class is a list of (first day, last day, messages)."""
    rng = np.random.default_rng(seed)
    good, bad = (
        [first and rng.uniform(first, last) for first, last, count in own for _ in range(count)]
        for own in (ham, spam)
    )
    return common_period(good + bad, [False] * len(good) + [True] * len(bad))


YEARS, MONTH = (1, 1000, 5000), (970, 1000, 150)
UNDATED = (None, None, 2000)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("ham", "spam", "expected"),
    [
        pytest.param([MONTH], [MONTH], (970, 1000), id="the same month"),
        pytest.param([YEARS], [MONTH], (970, 1000), id="Junk is emptied"),
        pytest.param([MONTH], [YEARS], (970, 1000), id="the inbox is emptied"),
        pytest.param([YEARS], [MONTH, (1, 900, 5)], (970, 1000), id="stray old spam"),
        pytest.param([YEARS], [MONTH, (300, 970, 150)], (970, 1000), id="years of corrections"),
        pytest.param([YEARS], [(600, 630, 150)], (600, 630), id="spam of long ago"),
        pytest.param([YEARS], [(600, 630, 150), (630, 1000, 40)], (600, 630), id="then a trickle"),
        pytest.param([(1, 990, 5000)], [(970, 1030, 300)], (970, 990), id="a partial overlap"),
        pytest.param([MONTH, (1, 9, 900)], [MONTH, (50, 60, 400)], (970, 1000), id="two archives"),
        pytest.param([MONTH, UNDATED], [MONTH], (970, 1000), id="an undated archive"),
        pytest.param([YEARS], [YEARS, (990, 1000, 150)], (1, 1000), id="a wave of spam"),
    ],
)
def test_the_period_is_where_both_classes_were_kept(ham, spam, expected, seed):
    period = period_of(ham, spam, seed)
    assert (period.start, period.end) == pytest.approx(expected, abs=3)


def test_stray_dates_in_the_future_do_not_move_the_start():
    period = period_of([YEARS, (9000, 9999, 3)], [MONTH, (9000, 9999, 3)])
    assert period.start == pytest.approx(970, abs=3)


@pytest.mark.parametrize(
    ("ham", "spam"),
    [
        pytest.param([(1, 900, 5000)], [MONTH], id="no overlap"),
        pytest.param([(1, 900, 5000), (970, 1000, 8)], [MONTH], id="hardly any"),
        pytest.param([UNDATED], [MONTH], id="an undated class"),
        pytest.param([UNDATED], [UNDATED], id="no dates"),
        pytest.param([MONTH], [], id="no spam"),
        pytest.param([], [], id="no mail"),
    ],
)
def test_there_is_no_period_without_enough_of_both_classes(ham, spam):
    assert period_of(ham, spam) is None


def test_mail_that_was_all_stored_in_one_second_is_one_period():
    period = common_period([5.0] * 200, np.arange(200) < 100)
    assert period.holds([5.0, None, np.nan, 6.0]).tolist() == [True, False, False, False]
