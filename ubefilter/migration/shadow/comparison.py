"""Where two filters disagreed, and what each one's mistakes cost.

The old filter delivered the mail, so a move can only prove that one wrong, while mail that nobody
moved can only count against ours. Neither reading is fair alone. Our cost is therefore given twice:
for the mistakes that users showed, and as if every unproved disagreement were our mistake too.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ubefilter.migration.shadow.deliveries import Deliveries, Delivery
from ubefilter.roc.intervals import CONFIDENCE

PER = 1000
"""Costs are given for this many messages."""
DRAWS = 20_000

Winner = Literal["ubefilter", "old", "undecided"]

_CASES = list(product((False, True), (False, True), (None, False, True)))
"""Whether the old filter flagged a message, whether we did, and whether it proved to be spam."""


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
    excess_proved: Range
    excess_at_most: Range
    """Both are our cost less the old filter's, on the same messages."""

    @property
    def winner(self) -> Winner:
        """A filter wins only on the reading that is hardest on it."""
        if self.excess_at_most.upper < 0:
            return "ubefilter"
        return "old" if self.excess_proved.lower > 0 else "undecided"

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
        if self.excess_proved.upper < 0 or self.excess_at_most.lower > 0:
            return (
                "It depends on the disagreements that nobody settled. Read them, give each to "
                "`ubefilter learn --spam` or `--ham`, and compare again."
            )
        return (
            "Chance could explain the difference so far. Let more mail arrive, and compare again."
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

    def estimate(mistakes: NDArray[np.int64]) -> Range:
        value = float(counts @ (mistakes * prices)) / len(messages)
        lower, upper = np.quantile(shares @ (mistakes * prices), [1 - CONFIDENCE, CONFIDENCE])
        return Range(value, min(float(lower), value), max(float(upper), value))

    def cost(mistakes: NDArray[np.int64]) -> Cost:
        made = counts * mistakes
        return Cost(int(made[~is_spam].sum()), int(made[is_spam].sum()), estimate(mistakes))

    old, at_most = ((flagged != is_spam).astype(np.int64) for flagged in (old_flagged, our_flagged))
    proved = at_most * is_proved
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
        excess_proved=estimate(proved - old),
        excess_at_most=estimate(at_most - old),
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
