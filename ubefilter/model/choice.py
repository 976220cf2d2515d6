"""The classifiers on a model's hull, and which of them suit a site's costs."""

from collections.abc import Sequence
from dataclasses import dataclass

from ubefilter.config.costs import DEFAULT_COST_RATIO, Costs
from ubefilter.roc.hull import FLAG_EVERYTHING, FLAG_NOTHING, Conditions, Corner, cheapest


@dataclass(frozen=True, slots=True)
class Estimate:
    """The rates to expect on later mail, with their 95% bounds."""

    fp_rate: float
    fp_rate_lower: float
    fp_rate_upper: float
    tp_rate: float
    tp_rate_lower: float
    tp_rate_upper: float


@dataclass(frozen=True, slots=True)
class Vertex(Corner):
    """Its own rates placed it on the hull, so they flatter it. `estimate` is the one to report."""

    description: str
    false_positives: int
    true_positives: int
    """Both as counted on all the validation mail."""
    estimate: Estimate
    scorer: int
    threshold: float
    scale: float
    """Points of score for one unit of the scorer's."""

    @property
    def flags_nothing(self) -> bool:
        return self.classifier == FLAG_NOTHING

    @property
    def flags_everything(self) -> bool:
        return self.classifier == FLAG_EVERYTHING


@dataclass(frozen=True, slots=True)
class Choice:
    costs: Costs
    spam_rate: float
    tag: Vertex
    reject: Vertex | None

    @property
    def vertices(self) -> tuple[Vertex, ...]:
        return (self.tag,) if self.reject is None else (self.tag, self.reject)

    @property
    def cost_ratio(self) -> float:
        """The ratio for tagging; under a false-positive limit, one that would pick the same."""
        if self.costs.cost_ratio is not None:
            return self.costs.cost_ratio
        slope = min(max(DEFAULT_COST_RATIO * self._odds, self.tag.slope_min), self.tag.slope_max)
        return slope / self._odds

    @property
    def _odds(self) -> float:
        return Conditions(1, self.spam_rate).slope


def overlay(below: Costs, above: Costs) -> Costs:
    """`above`, with its unset keys from `below`. Either way of picking replaces the other."""
    tagging = below if above.cost_ratio is None and above.max_fp_rate is None else above
    return Costs(
        cost_ratio=tagging.cost_ratio,
        max_fp_rate=tagging.max_fp_rate,
        reject_cost_ratio=above.reject_cost_ratio or below.reject_cost_ratio,
        spam_rate=above.spam_rate or below.spam_rate,
    )


def choose(hull: Sequence[Vertex], costs: Costs, training_spam_rate: float) -> Choice:
    costs = overlay(Costs(cost_ratio=DEFAULT_COST_RATIO, spam_rate=training_spam_rate), costs)
    spam_rate = costs.spam_rate or training_spam_rate

    def pick(cost_ratio: float) -> Vertex:
        return cheapest(hull, Conditions(cost_ratio, spam_rate).slope)

    if (limit := costs.max_fp_rate) is None:
        tag = pick(costs.cost_ratio or DEFAULT_COST_RATIO)
    else:
        within = [each for each in hull if max(each.fp_rate, each.estimate.fp_rate) <= limit]
        tag = within[-1] if within else hull[0]
    reject = None if costs.reject_cost_ratio is None else pick(costs.reject_cost_ratio)
    return Choice(costs, spam_rate, tag, reject)
