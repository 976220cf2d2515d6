"""Where two filters disagreed, and what each one's mistakes cost.

The old filter delivered the mail, so a move can only prove that one wrong, while mail that nobody
moved can only count against ours. Neither reading is fair alone. Our cost is therefore given twice:
for the mistakes that users showed, and as if every unproved disagreement were our mistake too.
"""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ubefilter.migration.shadow.deliveries import Deliveries, Delivery
from ubefilter.roc.intervals import CONFIDENCE
from ubefilter.roc.metrics import Labels

PER = 1000
"""Costs are given for this many messages."""
DRAWS = 20_000

Winner = Literal["ubefilter", "old", "undecided"]

_CASES = list(product((False, True), (False, True), (None, False, True)))
"""Whether the old filter tagged a message, whether we did, and whether it proved to be spam."""


@dataclass(frozen=True, slots=True)
class Range:
    value: float
    lower: float
    upper: float
    """Each end is a 95% bound."""


@dataclass(frozen=True, slots=True)
class Cost:
    false_positives: int
    missed: int
    cost: Range
    """In missed spam, for each `PER` messages."""


@dataclass(frozen=True, slots=True)
class Disagreements:
    """The messages that one filter alone flagged."""

    ubefilter_right: list[Delivery]
    old_right: list[Delivery]
    unproved: list[Delivery]

    def __len__(self) -> int:
        return len(self.ubefilter_right) + len(self.old_right) + len(self.unproved)


@dataclass(frozen=True, slots=True)
class Comparison:
    deliveries: Deliveries
    cost_ratio: float
    both_flagged: int
    neither_flagged: int
    only_old: Disagreements
    only_ours: Disagreements
    old: Cost
    ours_proved: Cost
    ours_at_most: Cost
    excess_at_least: Range
    excess_proved: Range
    excess_at_most: Range
    """Our cost less the old filter's: if every unproved disagreement is its mistake, if those
    don't count, and if every one is ours."""

    @property
    def winner(self) -> Winner:
        """A filter wins only on the reading that is hardest on it."""
        if self.excess_at_most.upper < 0:
            return "ubefilter"
        return "old" if self.excess_at_least.lower > 0 else "undecided"

    @property
    def costs(self) -> dict[str, Cost]:
        return {
            "The old filter, as users proved": self.old,
            "ubefilter, as users proved": self.ours_proved,
            "ubefilter, if all unproved is its mistake": self.ours_at_most,
        }

    @property
    def advice(self) -> str:
        if self.winner == "ubefilter":
            return (
                "ubefilter's mistakes cost less, even if it was wrong in every disagreement that "
                "nobody settled."
            )
        if self.winner == "old":
            return "The old filter's mistakes cost less. Retrain, and stay in shadow mode for now."
        if self.excess_at_least.upper < 0 or self.excess_at_most.lower > 0:
            return (
                f"It depends on the disagreements that nobody settled. {self._break_even}Read "
                "them, give each to `ubefilter learn --spam` or `--ham`, and compare again."
            )
        return (
            "Chance could explain the difference so far. Let more mail arrive, and compare again."
        )

    @property
    def _break_even(self) -> str:
        """Each unproved message of ours that turns out to be spam lowers the worst case."""
        unproved = len(self.only_ours.unproved)
        excess = self.excess_at_most.value * len(self.deliveries.messages) / PER
        needed = math.floor(excess / (self.cost_ratio + 1) + 1e-9) + 1
        if not 0 < needed <= unproved:
            return ""
        return (
            f"On this mail, ubefilter costs less if {needed:,} or more of the {unproved:,} that it "
            "alone tagged are spam. "
        )


def compare(deliveries: Deliveries, cost_ratio: float) -> Comparison:
    messages = deliveries.messages
    seen = Counter((each.old_flagged, each.our_flagged, each.is_spam) for each in messages)
    counts = np.array([seen[case] for case in _CASES])
    old_flagged, our_flagged, _ = np.array(_CASES, dtype=np.bool_).T
    is_proved = np.array([proof is not None for _, _, proof in _CASES])
    is_spam = np.array([old if proof is None else proof for old, _, proof in _CASES])
    prices = PER * np.where(is_spam, 1.0, cost_ratio)
    # Jeffreys's prior leaves room for a kind of mistake that was not seen yet; a bootstrap won't.
    shares = np.random.default_rng(0).dirichlet(counts + 0.5, DRAWS)

    def estimate(case_costs: NDArray[np.float64]) -> Range:
        value = float(counts @ case_costs) / len(messages)
        lower, upper = np.quantile(shares @ case_costs, [1 - CONFIDENCE, CONFIDENCE])
        return Range(value, min(float(lower), value), max(float(upper), value))

    def cost(is_wrong: Labels) -> Cost:
        made = counts * is_wrong
        return Cost(
            int(made[~is_spam].sum()), int(made[is_spam].sum()), estimate(is_wrong * prices)
        )

    old, at_most = old_flagged != is_spam, our_flagged != is_spam
    proved = at_most & is_proved
    # If we were right in an unproved disagreement, the old filter made the other kind of mistake.
    old_unproved = (at_most & ~is_proved) * PER * np.where(is_spam, cost_ratio, 1.0)
    return Comparison(
        deliveries,
        cost_ratio,
        both_flagged=int(counts[old_flagged & our_flagged].sum()),
        neither_flagged=int(counts[~old_flagged & ~our_flagged].sum()),
        only_old=_disagreements(messages, our_flagged=False),
        only_ours=_disagreements(messages, our_flagged=True),
        old=cost(old),
        ours_proved=cost(proved),
        ours_at_most=cost(at_most),
        excess_at_least=estimate(proved * prices - old * prices - old_unproved),
        excess_proved=estimate(proved * prices - old * prices),
        excess_at_most=estimate(at_most * prices - old * prices),
    )


def _disagreements(messages: list[Delivery], our_flagged: bool) -> Disagreements:
    found = [each for each in messages if each.our_flagged == our_flagged != each.old_flagged]
    # The likeliest to be good mail come first, since losing that costs most.
    found.sort(key=lambda each: each.our_score)
    return Disagreements(
        [each for each in found if each.is_spam is our_flagged],
        [each for each in found if each.is_spam is (not our_flagged)],
        [each for each in found if each.is_spam is None],
    )
