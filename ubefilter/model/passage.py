"""The most spam-like passage of a text, which good text around it cannot dilute.

The starter needs it, since it has no view of the header to outweigh a padded body. A site's model
uses it to tell padded spam from ordinary text under an unusual header.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.schema import Slots

Floats = NDArray[np.float64]

_HALF = np.array(32, np.int64)


@dataclass(frozen=True, slots=True)
class PassageGuard:
    """The body scores at least its best passage's vote, times `gain` and less `handicap`.

    The defaults were chosen on held-out sources, by the catch and the disguised spam that passed.
    """

    length: int = 144
    """In words and pairs."""
    gain: float = 3.0
    handicap: float = 1.0
    limit: float = 1.5
    """The most that a passage scores. An advertisement in good mail can outscore any spam."""
    phrase_share: float = 0.25
    """What a phrase counts for, as a share of its topic's traits."""

    def score(self, vote: float) -> float:
        return min(self.gain * vote - self.handicap, self.limit)

    def best(self, slots: Slots, votes: Floats) -> tuple[int, Floats]:
        """Where it starts, and what each of its slots adds. They are in the order of the text."""
        votes, length = votes * ~self._is_repeat(slots), min(self.length, len(slots))
        sums = np.concatenate([[0], votes.cumsum()])
        start = int((sums[length:] - sums[: len(sums) - length]).argmax())
        return start, votes[start : start + length]

    def _is_repeat(self, slots: Slots) -> NDArray[np.bool_]:
        """Or a row of dashes would weigh as much as a paragraph."""
        keys = slots.astype(np.int64) << _HALF | np.arange(len(slots))
        keys.sort()
        found = np.zeros(len(slots), np.bool_)
        found[keys[1:][np.diff(keys) <= self.length].astype(np.uint32)] = True
        return found
