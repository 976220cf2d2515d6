"""A sum of linear classifiers on the views of the hashed vector."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import add

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.document import Document
from ubefilter.features.grams import BOUNDS, VIEWS, WIDTH, Slots, locate, sources
from ubefilter.model.explanation import Evidence, Explanation
from ubefilter.model.scorer import Scorer, require

# A word, or a few characters of a script that has no spaces.
_PIECE = re.compile(rb"(?:[\xe3-\xe9][\x80-\xbf]{2}){1,4}|[^\s\xe3-\xe9]+")
_ACCUSES_ONLY = [view.accuses_only for view in VIEWS]


@dataclass(frozen=True, eq=False)
class GramScorer(Scorer):
    """Each member adds, for each view, its weights over the length of the scaled view.

    A row holds a weight and a squared scale for each member in turn.
    """

    kind = "grams"

    known: NDArray[np.uint8]
    """One bit a slot: whether it has a row."""
    rows: NDArray[np.float16]
    unknown: NDArray[np.float16]
    """For each view, the row of a slot that has none of its own."""
    floors: tuple[tuple[float, ...], ...]
    """For each view and member, what is added to the squared length."""
    intercept: float

    def __post_init__(self) -> None:
        require(self.known.shape == (WIDTH // 8,), "hash width")
        members, odd = divmod(self.rows.shape[1], 2)
        require(0 < members <= 8 and not odd, "members")
        require(len(self.rows) == np.bitwise_count(self.known).sum(), "rows")
        require(self.unknown.shape == (len(VIEWS), 2 * members), "views")
        require([len(each) for each in self.floors] == [members] * len(VIEWS), "floors")

    @cached_property
    def _table(self) -> NDArray[np.float32]:
        rows = np.concatenate([self.unknown, self.rows]).astype(np.float32)
        row_of = np.arange(len(VIEWS), dtype=np.int32).repeat(np.diff(BOUNDS))
        row_of[np.unpackbits(self.known).view(np.bool_)] = np.arange(len(VIEWS), len(rows))
        return rows.take(row_of, axis=0)

    def prepare(self) -> None:
        _ = self._table

    @cached_property
    def _rows_before(self) -> NDArray[np.int32]:
        counts = np.bitwise_count(self.known)
        return np.asarray(counts.cumsum(dtype=np.int32) - counts)

    def _look_up(self, slots: Slots) -> NDArray[np.float32]:
        """From the full table once it is prepared; building that takes longer than one message."""
        if "_table" in vars(self):
            return self._table.take(slots, axis=0)
        byte = slots >> 3
        bits_so_far = self.known[byte] >> (7 - (slots & 7))
        is_known = (bits_so_far & 1) == 1
        own = self._rows_before[byte] + np.bitwise_count(bits_so_far) - 1
        rows = self.unknown[BOUNDS.searchsorted(slots, side="right") - 1]
        rows[is_known] = self.rows[own[is_known]]
        return rows.astype(np.float32)

    def score(self, document: Document) -> float:
        return self.score_slots(document.slots)

    def score_slots(self, slots: Slots) -> float:
        return self.intercept + sum(vote for _, vote, _ in self._votes(slots))

    def _votes(self, slots: Slots) -> Iterator[tuple[int, float, list[float]]]:
        """For each view that counts: its number, its part of the score, and its lengths."""
        edges = slots.searchsorted(BOUNDS).tolist()
        views = [view for view in range(len(VIEWS)) if edges[view] < edges[view + 1]]
        rows = self._look_up(slots)
        totals = np.add.reduceat(rows, [edges[view] for view in views]).tolist()
        for view, total in zip(views, totals, strict=True):
            lengths = [math.sqrt(each) or 1.0 for each in map(add, total[1::2], self.floors[view])]
            vote = sum(weight / length for weight, length in zip(total[::2], lengths, strict=True))
            if vote > 0 or not _ACCUSES_ONLY[view]:
                yield view, vote, lengths

    def explain(self, document: Document) -> Explanation:
        """Hashes mean nothing to a reader, so hand each weight back to the text it came from."""
        texts = sources(document.content)
        lengths = {view: np.array(each) for view, _, each in self._votes(document.slots)}
        by_byte = {source: np.zeros(len(data)) for source, data in texts.items()}
        for view, source, slots, at in locate(texts):
            if view in lengths:
                _, which, repeats = np.unique(slots, return_inverse=True, return_counts=True)
                weights = (self._look_up(slots)[:, ::2] / lengths[view]).sum(axis=1) / repeats[
                    which
                ]
                np.add.at(by_byte[source], at, weights)
        totals: defaultdict[tuple[str, str], float] = defaultdict(float)
        for source, data in texts.items():
            for place, start, end in _pieces(source, data):
                piece = data[start:end].decode(errors="replace")
                totals[place, piece] += float(by_byte[source][start : end + 1].sum())
        return Explanation.of_weights(
            Evidence(place, piece, weight) for (place, piece), weight in totals.items()
        )


def _pieces(source: str, data: bytes) -> Iterator[tuple[str, int, int]]:
    for number, line in enumerate(re.finditer(rb"[^\n]+", data)):
        if source in ("headers", "form"):
            name = line[0].partition(b":")[0]
            yield (
                name.strip().decode(),
                line.start() + len(name) + 1,
                len(data[: line.end()].rstrip()),
            )
        else:
            place = source if source != "text" else "body" if number else "subject"
            for piece in _PIECE.finditer(data, *line.span()):
                yield place, *piece.span()
