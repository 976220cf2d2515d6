"""How alike messages are in their words."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.schema import Schema, Slots
from ubefilter.features.vector import Vector
from ubefilter.message.sketch import min_hashes

Words = Slots
"""The slots of a message's words and pairs of words, in order."""
Rows = NDArray[np.intp]

BINS = 48
NEAR = 0.5
"""From this share of words in common, two messages are near-copies."""
SAME_TEXT = 0.8
"""From this share, they differ in little but a name or a link."""
SAME_KIND = 0.1
"""Most issues of a newsletter share this much with another, and unrelated messages seldom do."""
SHORTLIST = 30


def words_of(vector: Vector, schema: Schema) -> Words:
    view = schema.numbers["words"]
    start, end = vector.slots.searchsorted(schema.bounds[view : view + 2])
    # A copy, so that the rest of the vector can be freed.
    return vector.slots[start:end].copy()


class Resemblance:
    def __init__(self, words: Sequence[Words]) -> None:
        self._words = words
        filled = [each for each in words if len(each)]
        low = min((int(each[0]) for each in filled), default=0)
        high = max((int(each[-1]) for each in filled), default=0)
        edges = np.linspace(low, high, BINS, endpoint=False).astype(np.uint32)
        self._sketches = np.zeros((len(words), BINS), dtype=np.uint16)
        for row, own in enumerate(words):
            if len(own):
                self._sketches[row] = min_hashes(own, edges)

    def near(self, row: int) -> tuple[Rows, NDArray[np.float64]]:
        """The other rows that are near-copies of this one, and the share of words in common."""
        own = self._words[row]
        # The sketches only shorten the list, so they are asked for less.
        is_likely = (self._agreement(row, slice(None)) >= NEAR / 2) & (len(own) > 0)
        is_likely[row] = False
        rows = np.flatnonzero(is_likely)
        shares = np.array([_jaccard(own, self._words[other]) for other in rows.tolist()])
        return rows[shares >= NEAR], shares[shares >= NEAR]

    def nearest(self, row: int, among: Rows) -> int | None:
        """The one of those rows that is most like this one, if any is of the same kind."""
        if not len(own := self._words[row]):
            return None
        likely = among[np.argsort(-self._agreement(row, among), kind="stable")[:SHORTLIST]]
        shares = {other: _jaccard(own, self._words[other]) for other in likely.tolist()}
        best = max(shares, key=shares.__getitem__, default=None)
        return best if best is not None and shares[best] >= SAME_KIND else None

    def one_of_each(self, rows: Rows) -> Rows:
        """The rows without those that have the same text as an earlier one."""
        firsts, count = np.empty_like(rows), 0
        for row in rows:
            if not (self._agreement(row, firsts[:count]) >= SAME_TEXT).any():
                firsts[count], count = row, count + 1
        return firsts[:count]

    def _agreement(self, row: int, others: Rows | slice) -> NDArray[np.float64]:
        return np.asarray((self._sketches[others] == self._sketches[row]).sum(axis=1) / BINS)


def _jaccard(one: Words, other: Words) -> float:
    shared = np.count_nonzero(one.take(one.searchsorted(other), mode="clip") == other)
    return float(shared / (len(one) + len(other) - shared))
