"""Two models' errors on the same mail, weighed by the site's costs."""

import math
from dataclasses import dataclass

import numpy as np

from ubefilter.model.evaluation import Evaluation
from ubefilter.roc.hull import Conditions
from ubefilter.roc.metrics import Labels

STANDARD_ERRORS = 1.645
"""By chance alone, an equal model is this much dearer one time in 20."""


@dataclass(frozen=True, slots=True)
class Errors:
    false_positives: int
    missed: int
    cost: float
    """In missed spam."""


@dataclass(frozen=True, slots=True)
class CostTest:
    action: str
    """`tag` or `reject`."""
    rival: str
    cost_ratio: float
    ham: int
    spam: int
    new: Errors
    active: Errors
    margin: float
    """The excess cost that chance could explain."""

    @property
    def is_worse(self) -> bool:
        return self.new.cost - self.active.cost > self.margin

    def __str__(self) -> str:
        doing, hit = ("Tagging", "tagged") if self.action == "tag" else ("Rejecting", "rejected")
        new, active = self.new, self.active
        return (
            f"{doing} at cost ratio {self.cost_ratio:g}, on {self.ham:,} good messages and "
            f"{self.spam:,} spam that neither was trained on: the new model {hit} "
            f"{new.false_positives:,} good and missed {new.missed:,} spam (cost {new.cost:,.1f}); "
            f"{self.rival} {hit} {active.false_positives:,} and missed {active.missed:,} "
            f"(cost {active.cost:,.1f}). Chance explains a gap of up to {self.margin:,.1f}."
        )


def run_cost_tests(new: Evaluation, active: Evaluation, rival: str) -> list[CostTest]:
    """On the same mail: one for tagging, and one for rejecting if the new model would reject."""
    choice, is_spam = new.choice, new.is_spam
    if is_spam.all() or not is_spam.any():
        return []
    rounds = [("tag", choice.cost_ratio, new.is_tagged, active.is_tagged)]
    if (ratio := choice.costs.reject_cost_ratio) is not None:
        rounds.append(("reject", ratio, new.is_rejected, active.is_rejected))
    return [
        weigh(action, rival, Conditions(ratio, choice.spam_rate), is_spam, ours, theirs)
        for action, ratio, ours, theirs in rounds
    ]


def weigh(
    action: str, rival: str, conditions: Conditions, is_spam: Labels, new: Labels, active: Labels
) -> CostTest:
    ham, spam = int((~is_spam).sum()), int(is_spam.sum())
    # This mail's mix of the classes need not be the site's.
    prices = np.where(is_spam, 1.0, conditions.slope * spam / ham)

    def errors(flagged: Labels) -> Errors:
        cost = float(prices[flagged != is_spam].sum())
        return Errors(int((flagged & ~is_spam).sum()), int((~flagged & is_spam).sum()), cost)

    # Between equals, each disagreement goes either way as by a coin: McNemar's test, with prices.
    margin = STANDARD_ERRORS * math.sqrt((prices[new != active] ** 2).sum())
    ratio = conditions.cost_ratio
    return CostTest(action, rival, ratio, ham, spam, errors(new), errors(active), margin)
