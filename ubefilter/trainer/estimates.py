"""The error rates to report for each corner of the hull, from mail that did not choose it.

Each fold in turn is set aside, the hull is built again from the others, and its choice for the
corner's slope is counted on that fold.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple

import numpy as np
from scipy.special import betaincinv

from ubefilter.learners.base import Floats
from ubefilter.model.choice import Estimate
from ubefilter.roc.hull import FLAG_EVERYTHING, FLAG_NOTHING, Corner, cheapest, convex_hull
from ubefilter.roc.intervals import CONFIDENCE, lower_bound, upper_bound
from ubefilter.roc.metrics import Confusion
from ubefilter.trainer.candidates import Candidate, Candidates
from ubefilter.trainer.comparison import Comparison

Rate = tuple[float, float, float]
"""With its lower and its upper bound."""

MIN_DISPERSION = 2.0
"""The bounds are for a count on as much later mail again, whose chance adds to validation's."""

_EXACT = {FLAG_NOTHING: Estimate(0, 0, 0, 0, 0, 0), FLAG_EVERYTHING: Estimate(1, 1, 1, 1, 1, 1)}


def estimate_rates(
    hull: Sequence[Corner], candidates: Candidates, comparison: Comparison
) -> list[Estimate]:
    folds = range(int(comparison.fold.max()) + 1)
    everything = candidates.judged_on()
    own, unbiased = [], []
    for fold in folds:
        others = candidates.judged_on(held_out=fold)
        rival_hull = convex_hull(others)
        choices = [cheapest(rival_hull, _typical_slope(corner)) for corner in hull]
        unbiased.append(_count(choices, others, comparison, fold))
        own.append(_count(hull, everything, comparison, fold))
    estimates: list[Estimate] = []
    rate = _rate_at_a_new_site if candidates.by_worst_fold else _rate
    for at, corner in enumerate(hull):
        counts = np.array(own)[:, at], np.array(unbiased)[:, at]
        estimates.append(_EXACT.get(corner.classifier) or _estimate(*counts, rate))
    return _in_order(estimates)


def _typical_slope(corner: Corner) -> float:
    if corner.slope_min == 0 or corner.slope_max == math.inf:
        return min(2 * corner.slope_min or corner.slope_max / 2, corner.slope_max)
    return math.sqrt(corner.slope_min * corner.slope_max)


def _count(
    corners: Sequence[Corner], candidates: list[Candidate], comparison: Comparison, fold: int
) -> list[tuple[float, ...]]:
    by_name = {candidate.classifier: candidate for candidate in candidates}
    among = comparison.fold == fold
    is_spam = comparison.is_spam[among]

    def confusion(name: str) -> Confusion:
        if name in by_name:
            return by_name[name].confusion(comparison, among)
        return Confusion.count(np.full(len(is_spam), name == FLAG_EVERYTHING), is_spam)

    return [astuple(confusion(corner.classifier)) for corner in corners]


def _estimate(own: Floats, unbiased: Floats, rate: Callable[[Floats, Floats], Rate]) -> Estimate:
    """Rows are folds, columns tp, fp, fn and tn. It is never better than the corner's own count."""
    tp, fp, fn, tn = own.T
    fp_rate, fp_lower, fp_upper = rate(max(unbiased[:, 1], fp, key=np.sum), fp + tn)
    miss, miss_lower, miss_upper = rate(max(unbiased[:, 2], fn, key=np.sum), tp + fn)
    return Estimate(fp_rate, fp_lower, fp_upper, 1 - miss, 1 - miss_upper, 1 - miss_lower)


def _rate(errors: Floats, sizes: Floats) -> Rate:
    """The rate and its bounds, widened by as much as the folds differ beyond chance.

    Errors come in bursts, so the messages are worth fewer independent trials than they number.
    Few errors can't show that, which is when the least widening matters most.
    """
    errors, sizes = errors[sizes > 0], sizes[sizes > 0]
    rate = float(errors.sum() / sizes.sum())
    dispersion = MIN_DISPERSION
    if 0 < rate < 1 and len(sizes) > 1:
        pearson = ((errors - rate * sizes) ** 2 / (sizes * rate * (1 - rate))).sum()
        dispersion = max(dispersion, pearson / (len(sizes) - 1))
    events, trials = errors.sum() / dispersion, sizes.sum() / dispersion
    return rate, 1 - _upper(trials - events, trials), _upper(events, trials)


def _upper(events: float, trials: float) -> float:
    """Clopper and Pearson's bound, for counts that need not be whole."""
    return float(betaincinv(events + 1, trials - events, CONFIDENCE)) if events < trials else 1.0


def _rate_at_a_new_site(errors: Floats, sizes: Floats) -> Rate:
    """The mean of the sites, large or small, between the bounds of the best and the worst."""
    sites = list(zip(errors, sizes, strict=True))
    lower, upper = (
        min(lower_bound(*site) for site in sites),
        max(upper_bound(*site) for site in sites),
    )
    return float(np.mean(errors / sizes)), lower, upper


def _in_order(estimates: list[Estimate]) -> list[Estimate]:
    """Noise could make a bolder corner look safer, or a more cautious one catch more."""
    table = np.array([astuple(estimate) for estimate in estimates], dtype=np.float64)
    table[:, :3] = np.maximum.accumulate(table[:, :3])
    table[:, 3:] = np.minimum.accumulate(table[::-1, 3:])[::-1]
    return [Estimate(*row) for row in table.tolist()]
