import math
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ubefilter.roc.hull import (
    FLAG_EVERYTHING,
    FLAG_NOTHING,
    Conditions,
    Point,
    cheapest,
    convex_hull,
)
from ubefilter.roc.metrics import Confusion

# Gómez Hidalgo (2002): Table 3's points, and some from Table 2 that lie under its hull.
TABLE_3 = [
    (Point("SVWE200", 0.000, 0.917), 14.750, math.inf),
    (Point("NBWE600", 0.004, 0.976), 1.250, 14.750),
    (Point("ROTHi020", 0.012, 0.986), 0.357, 1.250),
    (Point("SVTH001", 0.040, 0.996), 0.044, 0.357),
    (Point("SVWEi005", 0.108, 0.999), 0.010, 0.044),
    (Point("PAMCi040", 0.206, 1.000), 0.000, 0.010),
]
BEATEN = [
    Point("C45WE1000", 0.000, 0.523),
    Point("NBWE800", 0.002, 0.944),
    Point("PAWE100", 0.008, 0.917),
    Point("SVTHi005", 0.239, 1.000),
]
HAM, SPAM = 2412, 481
PAPER_HULL = convex_hull([*BEATEN, *(point for point, _, _ in TABLE_3)])

rates = st.integers(0, 200).map(lambda step: step / 200)
points = st.lists(st.builds(Point, st.just("some"), rates, rates), max_size=40)


def test_the_papers_points_give_its_table_3():
    assert [
        (corner.classifier, round(corner.slope_min, 3), round(corner.slope_max, 3))
        for corner in PAPER_HULL
    ] == [(point.classifier, low, high) for point, low, high in TABLE_3]


@pytest.mark.parametrize(
    ("ratio", "slope", "classifier", "recall", "precision", "accuracy", "tcr"),
    [
        (1, 5.014, "NBWE600", 0.976, 0.979, 0.992, 22.697),
        (9, 45.130, "SVWE200", 0.917, 1.000, 0.998, 12.048),
        (999, 5009.538, "SVWE200", 0.917, 1.000, 0.999, 12.048),
    ],
)
def test_the_papers_hull_gives_its_table_4(
    ratio, slope, classifier, recall, precision, accuracy, tcr
):
    """The paper cuts digits off rather than rounding. It prints 0.999 for the 0.998 here."""
    conditions = Conditions(ratio, SPAM / (HAM + SPAM))
    corner = cheapest(PAPER_HULL, conditions.slope)
    confusion = Confusion.at_rates(corner.fp_rate, corner.tp_rate, HAM, SPAM)
    assert corner.classifier == classifier
    assert [
        conditions.slope,
        confusion.recall,
        confusion.precision,
        confusion.weighted_accuracy(ratio),
        confusion.total_cost_ratio(ratio),
    ] == pytest.approx([slope, recall, precision, accuracy, tcr], abs=0.001)


@given(points, st.floats(0.001, 1000), st.floats(0.01, 0.99))
def test_no_candidate_costs_less_than_the_chosen_vertex(candidates, ratio, spam_rate):
    def cost(point):
        return ratio * (1 - spam_rate) * point.fp_rate + spam_rate * (1 - point.tp_rate)

    chosen = cheapest(convex_hull(candidates), Conditions(ratio, spam_rate).slope)
    trivial = [Point("none", 0, 0), Point("all", 1, 1)]
    assert cost(chosen) == pytest.approx(min(map(cost, candidates + trivial)), abs=1e-9)


@given(points)
def test_slope_ranges_cover_every_slope_once(candidates):
    hull = convex_hull(candidates)
    assert (hull[0].slope_max, hull[-1].slope_min) == (math.inf, 0)
    assert all(left.slope_min == right.slope_max for left, right in pairwise(hull))
    assert all(corner.slope_min < corner.slope_max for corner in hull)


def test_candidates_no_better_than_chance_leave_the_trivial_classifiers():
    hull = convex_hull([Point("coin", 0.5, 0.5), Point("contrary", 0.9, 0.1)])
    assert [corner.classifier for corner in hull] == [FLAG_NOTHING, FLAG_EVERYTHING]
