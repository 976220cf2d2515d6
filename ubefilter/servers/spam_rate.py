"""The live spam rate, estimated from the flagged share, and its effect on the hull's choice."""

import math

from msgspec.structs import replace

from ubefilter.model.choice import Choice
from ubefilter.policy.judge import Judge
from ubefilter.policy.log import log
from ubefilter.servers import counters

WINDOW = 10_000
"""A message's weight falls by a factor of e over this many later ones."""
MIN_MESSAGES = 200
STEP = 20
"""Messages between two estimates."""
MIN_SEPARATION = 0.2
"""With recall this close to the false-positive rate, the flagged share says too little."""
_EDGE = 0.001


class SpamRateWatch:
    def __init__(self) -> None:
        self.estimate: float | None = None
        self.drifted = False
        self._counted = [0.0] * 4
        self._recent = [0.0] * 4
        self._choice: Choice | None = None

    def update(self, totals: list[float], judge: Judge) -> None:
        counted = [
            sum(totals[place] for place in counters.SCORES),
            totals[counters.FLAGGED],
            totals[counters.FLAGGED_IF_HAM],
            totals[counters.FLAGGED_IF_SPAM],
        ]
        new = [now - before for now, before in zip(counted, self._counted, strict=True)]
        if new[0] < STEP and judge.choice is self._choice:
            return
        kept = math.exp(-new[0] / WINDOW)
        self._recent = [kept * old + added for old, added in zip(self._recent, new, strict=True)]
        self._counted, self._choice = counted, judge.choice
        messages, flagged, if_ham, if_spam = self._recent
        if messages < MIN_MESSAGES or if_spam - if_ham < MIN_SEPARATION * messages:
            self.estimate, self.drifted = None, False
            return
        # flagged share = rate × recall + (1 − rate) × false-positive rate, solved for the rate.
        rate = (flagged - if_ham) / (if_spam - if_ham)
        share = (flagged + 2) / (messages + 4)
        margin = 2 * math.sqrt(messages * share * (1 - share)) / (if_spam - if_ham)
        self.estimate = min(max(rate, 0.0), 1.0)
        self._update_drift(judge, self.estimate, margin)

    def _update_drift(self, judge: Judge, rate: float, margin: float) -> None:
        """Set `drifted` if the whole interval changes the choice; clear it if `rate` does not."""
        assumed = judge.choice.spam_rate
        if self.drifted:
            if not _changes_choice(judge, rate):
                self.drifted = False
                log(f"the spam rate, about {rate:.1%}, agrees with the hull's choice again")
        elif _changes_choice(judge, min(max(assumed, rate - margin), rate + margin)):
            self.drifted = True
            log(
                f"the spam rate has moved to about {rate:.1%} from the assumed {assumed:.1%}, "
                "which changes the hull's choice. To follow it, set spam_rate = "
                f"{_clamped(rate):.3f} under [costs] and reload."
            )


def _changes_choice(judge: Judge, rate: float) -> bool:
    choice = judge.model.choose(replace(judge.config.costs, spam_rate=_clamped(rate)))
    return (choice.tag, choice.reject) != (judge.choice.tag, judge.choice.reject)


def _clamped(rate: float) -> float:
    return min(max(rate, _EDGE), 1 - _EDGE)
