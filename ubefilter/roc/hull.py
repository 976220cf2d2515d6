"""The ROC convex hull, and the vertex that is cheapest under given conditions."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol, TypeVar

FLAG_NOTHING = "AllNeg"
FLAG_EVERYTHING = "AllPos"


@dataclass(frozen=True, slots=True)
class Conditions:
    """A site's cost of a false positive over that of a false negative, and its share of spam."""

    cost_ratio: float
    spam_rate: float

    @property
    def slope(self) -> float:
        """Along a line of this slope in ROC space, every classifier costs the same."""
        return self.cost_ratio * (1 - self.spam_rate) / self.spam_rate

    def cost(self, fp_rate: float, tp_rate: float) -> float:
        """Expected cost of a message, where a missed spam costs 1."""
        return self.spam_rate * (self.slope * fp_rate + 1 - tp_rate)


@dataclass(frozen=True, slots=True)
class Point:
    classifier: str
    fp_rate: float
    tp_rate: float


@dataclass(frozen=True, slots=True)
class Corner:
    """A point of the hull, with the slopes at which no other point is cheaper."""

    classifier: str
    fp_rate: float
    tp_rate: float
    slope_min: float
    slope_max: float


def convex_hull(points: Iterable[Point]) -> list[Corner]:
    """From the most cautious corner to the least. Of equal points, the first given stays.

    The two trivial classifiers take part, and appear if they are cheapest for some slope.
    """
    everything = [Point(FLAG_NOTHING, 0.0, 0.0), Point(FLAG_EVERYTHING, 1.0, 1.0), *points]
    chain: list[Point] = []
    for point in sorted(everything, key=lambda point: (point.fp_rate, -point.tp_rate)):
        if chain and point.tp_rate <= chain[-1].tp_rate:
            continue
        while len(chain) > 1 and _slope(chain[-2], chain[-1]) <= _slope(chain[-1], point):
            chain.pop()
        chain.append(point)
    slopes = [math.inf, *(_slope(left, right) for left, right in pairwise(chain)), 0.0]
    return [
        Corner(point.classifier, point.fp_rate, point.tp_rate, slope_min, slope_max)
        for point, (slope_max, slope_min) in zip(chain, pairwise(slopes), strict=True)
    ]


def _slope(left: Point, right: Point) -> float:
    return (right.tp_rate - left.tp_rate) / (right.fp_rate - left.fp_rate)


class _Sloped(Protocol):
    @property
    def slope_min(self) -> float: ...


V = TypeVar("V", bound=_Sloped)


def cheapest(hull: Sequence[V], slope: float) -> V:
    """The corner whose range holds the slope; at a tie, the more cautious."""
    return next(corner for corner in hull if slope >= corner.slope_min)
