"""The operating point for a kind of sender: the vertex that is cheapest at its spam rate.

Only vertices of the site's own classifier take part. So a better standing can only lower a
message's score, and a worse one can only raise it.
"""

import math
from dataclasses import dataclass, replace

from ubefilter.model.advice import per_10000
from ubefilter.model.choice import Choice, Vertex
from ubefilter.model.model import Model
from ubefilter.roc.hull import Conditions

TOLERANCE = 2.0
"""A vertex serves slopes up to this many times beyond its own. Weaker evidence changes nothing."""
POINTS_PER_LOG_ODDS = 0.5
"""Where the hull has no vertex for a slope, the threshold moves on at about its usual pace."""
MIN_RECALL_KEPT = 1 / 3
MAX_TOWARDS_SPAM = 0.8
"""Of the way from the middle to the usual spam. With the above, blatant spam stays tagged."""


@dataclass(frozen=True, slots=True)
class Point:
    choice: Choice
    """With the spam rate of this kind of sender."""
    shift: float = 0.0
    """Points of score by which the tagging threshold lies beyond its vertex's."""
    effect: float = 0.0
    """What this point adds to a message's score, against the site's own."""

    @property
    def name(self) -> str:
        return self.choice.tag.classifier + (f" {self.shift:+.1f}" if self.shift else "")

    @property
    def expected_errors(self) -> tuple[str, str]:
        """Good mail tagged and spam missed, of 10,000. Off a vertex, they are only bounds."""
        rates = self.choice.tag.estimate
        words = ("at most ", "at least ") if self.shift else ("", "")
        tagged, missed = words if self.shift > 0 else reversed(words)
        return tagged + per_10000(rates.fp_rate), missed + per_10000(1 - rates.tp_rate)


def point_for(model: Model, site: Choice, odds: float) -> Point:
    """For senders whose odds of spam are `odds` times the site's."""
    if odds == 1:
        return Point(site)
    rate = site.spam_rate * odds / (site.spam_rate * odds + 1 - site.spam_rate)
    choice = replace(site, spam_rate=rate)
    # The starter's limit is a default, but an admin's is a promise.
    is_at_limit = site.costs.max_fp_rate is not None and not model.is_starter
    if 1 / TOLERANCE <= odds <= TOLERANCE or (odds > 1 and is_at_limit):
        return Point(choice)
    tag, shift = _moved(model, site.tag, Conditions(site.cost_ratio, site.spam_rate).slope, odds)
    reject = site.reject
    if reject is not None and site.costs.reject_cost_ratio is not None and odds < 1:
        slope = Conditions(site.costs.reject_cost_ratio, site.spam_rate).slope
        reject = _moved(model, reject, slope, odds)[0]
    is_trivial = site.tag.flags_nothing or site.tag.flags_everything
    effect = 0.0 if is_trivial else (site.tag.threshold - tag.threshold) * tag.scale
    return Point(replace(choice, tag=tag, reject=reject), shift, effect)


def _moved(model: Model, start: Vertex, site_slope: float, odds: float) -> tuple[Vertex, float]:
    slope, is_milder = site_slope / odds, odds < 1
    if not 0 < slope < math.inf or (start.flags_nothing if is_milder else start.flags_everything):
        return start, 0.0
    is_trivial = start.flags_nothing or start.flags_everything
    others = [
        each
        for each in model.hull
        if each.scorer == start.scorer
        and not (each.flags_nothing or each.flags_everything)
        and (is_trivial or (each.threshold > start.threshold) == is_milder)
        and each.tp_rate >= MIN_RECALL_KEPT * start.tp_rate
    ]
    if is_trivial and not others:
        return start, 0.0
    candidates = others if is_trivial else [start, *others]
    vertex = min(candidates, key=lambda each: slope * each.fp_rate - each.tp_rate)
    if is_milder:
        beyond = math.log(slope / max(vertex.slope_min, site_slope) / TOLERANCE)
        shift = max(min(POINTS_PER_LOG_ODDS * beyond, _room(model, vertex)), 0.0)
    else:
        beyond = math.log(min(vertex.slope_max, site_slope) / slope / TOLERANCE)
        shift = min(-POINTS_PER_LOG_ODDS * beyond, 0.0)
    shift = round(shift, 1)
    return replace(vertex, threshold=vertex.threshold + shift / vertex.scale), shift


def _room(model: Model, vertex: Vertex) -> float:
    """The points by which the threshold can rise before the usual spam is in doubt."""
    if not model.provenance.fits:
        return math.inf
    anchor = model.provenance.fits[vertex.scorer][1]
    return (anchor.centre + MAX_TOWARDS_SPAM * anchor.unit - vertex.threshold) * vertex.scale
