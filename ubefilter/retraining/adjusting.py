"""Fitting the adjustment: a linear SVM that moves a model's scores no more than its labels ask.

It works on a bounded sample and with numpy alone, so that a quick run takes about a second.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.schema import Schema, Slots
from ubefilter.model.adjustment import Adjustment
from ubefilter.model.model import REQUIRED
from ubefilter.retraining.examples import Flags, Floats

SHARES = {"body": 0.6, "header": 0.4, "hidden": 0.0}
"""Of the adjustment, which the views of each origin divide equally."""
PENALTY = 10 * REQUIRED
"""The most points by which a label of weight 1 can move its own message."""
BIAS = 0.03
"""The share of such a move that all other mail follows."""
RATIO_SHARE, SMOOTHING = 0.7, 0.3
"""How much of a slot's scale is its log-count ratio, and the prior count in that ratio."""
MIN_GOOD_MAIL = 20
"""With less, nothing shows which words are harmless, so only near-copies of spam may rise."""
MAX_PASSES = 8
TOLERANCE = 0.5
"""In points."""


@dataclass(frozen=True, eq=False)
class Goals:
    """One entry for each message."""

    slots: Sequence[Slots]
    is_spam: Flags
    points: Floats
    """Spam should gain at least this many, and good mail at most this many."""
    weights: Floats


def fit_adjustment(goals: Goals, schema: Schema, start: float = 0.0) -> Adjustment | None:
    """None if no score has to move. `start` is what a message unlike all of these gains."""
    bounds, origins = schema.bounds, [view.origin for view in schema.views]
    signs = np.where(goals.is_spam, 1.0, -1.0)
    needs = signs * (goals.points - start)
    if not start and not (needs > 0).any():
        return None
    is_narrow = int((~goals.is_spam).sum()) < MIN_GOOD_MAIL
    ignored = max(needs[goals.is_spam].max(initial=0), 0) if is_narrow else 0.0
    needs[goals.is_spam & (needs > 0)] += ignored
    slots, scales, unknown = _scales(goals, schema.width, is_narrow)
    shares = np.array([SHARES[origin] / origins.count(origin) for origin in origins])
    column_of = np.zeros(schema.width, np.intp)
    column_of[slots] = np.arange(len(slots))
    rows = [_row(column_of[own], own.searchsorted(bounds), scales, shares) for own in goals.slots]
    bias = 0.0 if is_narrow else BIAS
    weights, intercept = _descend(rows, signs, needs, PENALTY * goals.weights, bias, len(slots))
    votes = [np.bincount(row.views, weights[row.columns] * row.values, len(shares)) for row in rows]
    roots = np.sqrt(shares).repeat(np.diff(slots.searchsorted(bounds)))
    return Adjustment(
        bounds=tuple(bounds.tolist()),
        slots=slots,
        rows=np.column_stack([weights * scales * roots, scales**2]).astype(np.float16),
        unknown=unknown**2,
        lowest=tuple(np.min(votes, axis=0, initial=0).round(3).tolist()),
        intercept=round(start + intercept, 3),
        ignored=round(float(ignored), 3),
    )


@dataclass(frozen=True, slots=True)
class _Row:
    columns: NDArray[np.intp]
    values: NDArray[np.float32]
    views: NDArray[np.uint8]


def _scales(goals: Goals, width: int, is_narrow: bool) -> tuple[Slots, NDArray[np.float32], float]:
    """The slots that occur, how telling each is, and the same for a slot that does not."""
    counts = np.zeros((2, width), np.uint16)
    for own, is_spam in zip(goals.slots, goals.is_spam.tolist(), strict=True):
        counts[int(is_spam)][own] += 1
    slots = np.flatnonzero(counts[0] | counts[1]).astype(np.uint32)
    counts, sizes = counts[:, slots].astype(np.float32), np.bincount(goals.is_spam, minlength=2)
    seen, messages = counts.sum(axis=0), len(goals.slots)
    if is_narrow or not sizes.all():
        return slots, np.log((messages + 1) / (seen + 1)) + 1, float(np.log(messages + 1) + 1)
    ham, spam = np.log(counts / sizes[:, None].astype(np.float32) + SMOOTHING * seen / messages)
    return slots, 1 - RATIO_SHARE + RATIO_SHARE * abs(spam - ham), 1.0


def _row(
    columns: NDArray[np.intp], edges: NDArray[np.intp], scales: NDArray[np.float32], shares: Floats
) -> _Row:
    """Each view is scaled to the length that gives it its share."""
    views, values = np.arange(len(shares), dtype=np.uint8).repeat(np.diff(edges)), scales[columns]
    squares = np.maximum(np.bincount(views, values**2, len(shares)), 1e-9)
    return _Row(columns, values * np.sqrt(shares / squares).astype(np.float32)[views], views)


def _descend(
    rows: list[_Row], signs: Floats, needs: Floats, limits: Floats, bias: float, width: int
) -> tuple[NDArray[np.float32], float]:
    """Dual coordinate descent on the hinge loss (Hsieh et al., 2008), with a margin for each row.

    No row can push harder than its limit, which is how a weak label gives way to a strong one.
    """
    weights, intercept, pushes = np.zeros(width, np.float32), 0.0, np.zeros(len(rows))
    rng = np.random.default_rng(0)
    for _ in range(MAX_PASSES):
        largest = 0.0
        for at in rng.permutation(len(rows)).tolist():
            row, sign = rows[at], float(signs[at])
            shortfall = needs[at] - sign * (float(weights[row.columns] @ row.values) + intercept)
            step = float(min(max(shortfall / (1 + bias), -pushes[at]), limits[at] - pushes[at]))
            if abs(step) > TOLERANCE / 20:
                pushes[at] += step
                weights[row.columns] += sign * step * row.values
                intercept += sign * step * bias
                largest = max(largest, abs(step))
        if largest < TOLERANCE:
            break
    return weights, intercept
