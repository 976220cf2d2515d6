"""A sum of linear classifiers on the views of the hashed vector.

Good text in a spam dilutes every view of the body. So from format 2 a message has two scores,
and the higher counts. The whole score sums all the views. The guarded score sums those that added
text can't change, and stands the most spam-like passage in for the body.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ubefilter.features import passages
from ubefilter.features.document import Document
from ubefilter.features.formats import SCHEMAS
from ubefilter.features.schema import Slots, is_first
from ubefilter.features.tokenizers import TOKEN_PAIRS, Hashes, Offsets, with_pairs
from ubefilter.model.attribution import Attribution
from ubefilter.model.explanation import Explanation
from ubefilter.model.hashed_weights import HashedWeights
from ubefilter.model.scorer import Features, Scorer, require


@dataclass(frozen=True, slots=True)
class Guard:
    """The terms of the guarded score."""

    gain: float
    """Multiplies each view that is not of the body."""
    passage: float
    """Multiplies the first member of the `words` view, on the passage that it scores highest."""
    passage_limit: float
    """The most that this member's vote counts for. A list's footer can outscore any message."""
    handicap: float
    """Is taken off. The guarded score ranks mail less well, so it decides only if well above."""


class Scores(NamedTuple):
    whole: float
    guarded: float


class Passages(NamedTuple):
    """One row a passage."""

    slots: Slots
    """In order."""
    is_first: NDArray[np.bool_]

    @classmethod
    def of(cls, tokens: Hashes, schema: int) -> "Passages":
        words = SCHEMAS[schema].numbers["words"]
        slots = SCHEMAS[schema].place(words, with_pairs(tokens))[passages.positions(len(tokens))]
        slots.sort()
        return cls(slots, is_first(slots))


@dataclass(frozen=True, eq=False)
class GramScorer(Scorer):
    """Each member adds, for each view, its weights over the length of the scaled view."""

    kind = "grams"

    known: NDArray[np.uint8]
    rows: NDArray[np.float16]
    unknown: NDArray[np.float16]
    """These three are those of HashedWeights."""
    floors: tuple[tuple[float, ...], ...]
    """For each view and member, what is added to the squared length."""
    intercept: float
    schema: int = 1
    guard: Guard | None = None
    general: "GramScorer | None" = field(default=None, metadata={"nested": True})
    """The starter's scorer. This share of each of its scores is added:"""
    general_share: float = 0.0

    def __post_init__(self) -> None:
        members = [self._weights.members] * len(SCHEMAS[self.schema].views)
        require([len(each) for each in self.floors] == members, "floors")
        if (general := self.general) is not None:
            require(general.schema == self.schema and general.general is None, "general scorer")

    @cached_property
    def _weights(self) -> HashedWeights:
        return HashedWeights(self.known, self.rows, self.unknown, self.schema)

    def _layers(self) -> list[tuple["GramScorer", float]]:
        return [(self, 1.0), *([(self.general, self.general_share)] if self.general else [])]

    def prepare(self) -> None:
        for layer, _ in self._layers():
            layer._weights.prepare()

    def score(self, document: Features) -> float:
        return max(self._scores(document))

    def _scores(self, document: Features) -> Scores:
        found = Passages.of(document.tokens, self.schema) if self.guard else None
        whole, guarded = 0.0, -self.guard.handicap if self.guard else 0.0
        for layer, share in self._layers():
            scores = layer.own_scores(document.slots, found)
            whole, guarded = whole + share * scores.whole, guarded + share * scores.guarded
        return Scores(whole, guarded)

    def own_scores(self, slots: Slots, found: Passages | None) -> Scores:
        """Without the general scorer and the handicap. With no guard, that score never wins."""
        views, guard = SCHEMAS[self.schema].views, self.guard
        body = rest = 0.0
        for view, vote, _ in self._votes(slots):
            if views[view].origin == "body":
                body += vote
            else:
                rest += vote
        whole = self.intercept + body + rest
        if guard is None or found is None:
            return Scores(whole, -math.inf)
        weights, lengths = self._passage_votes(found)
        highest = min(float((weights / lengths).max()), guard.passage_limit)
        return Scores(whole, guard.gain * rest + guard.passage * highest)

    def _votes(self, slots: Slots) -> Iterator[tuple[int, float, list[float]]]:
        """For each view that counts: its number, its part of the score, and its lengths."""
        schema = SCHEMAS[self.schema]
        edges = slots.searchsorted(schema.bounds).tolist()
        views = [view for view in range(len(schema.views)) if edges[view] < edges[view + 1]]
        rows = self._weights.look_up(slots)
        totals = np.add.reduceat(rows, [edges[view] for view in views]).tolist()
        for view, total in zip(views, totals, strict=True):
            lengths = [math.sqrt(each) or 1.0 for each in map(add, total[1::2], self.floors[view])]
            vote = sum(weight / length for weight, length in zip(total[::2], lengths, strict=True))
            if vote > 0 or schema.views[view].origin != "hidden":
                yield view, vote, lengths

    def _passage_votes(self, found: Passages) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """For each passage, the sum of its weights, and its length.

        A repeat adds to the length alone, or a row of dashes would weigh as much as a paragraph.
        """
        rows = self._weights.look_up(found.slots)
        weights, squares = (rows[..., 0] * found.is_first).sum(axis=1), rows[..., 1].sum(axis=1)
        floor = self.floors[SCHEMAS[self.schema].numbers["words"]][0]
        return weights, np.sqrt(squares + max(floor, 1e-9))

    def explain(self, document: Document) -> Explanation:
        """Hashes mean nothing to a reader, so hand each weight back to the text it came from."""
        whole, guarded = self._scores(document)
        attribution = Attribution(document.schema.texts(document.content), document.full_text)
        for layer, share in self._layers():
            guard = layer.guard if guarded > whole else None
            layer._attribute_views(document, attribution, share, guard)
            if guard is not None:
                layer._attribute_passage(document, attribution, share, guard)
        return attribution.explanation()

    def _attribute_views(
        self, document: Document, attribution: Attribution, share: float, guard: Guard | None
    ) -> None:
        schema = document.schema
        located = list(schema.locate(attribution.texts))
        # Two sources of one view may set the same slot, and it counts once.
        everything = np.sort(np.concatenate([slots for _, _, slots, _ in located]))
        lengths = {view: np.array(each) for view, _, each in self._votes(document.slots)}
        factor = share * (guard.gain if guard else 1)
        for view, source, slots, at in located:
            if view in lengths and not (guard and schema.views[view].origin == "body"):
                weights = (self._weights.look_up(slots)[:, ::2] / lengths[view]).sum(axis=1)
                attribution.add(source, at, factor * weights / _repeats(slots, everything))

    def _attribute_passage(
        self, document: Document, attribution: Attribution, share: float, guard: Guard
    ) -> None:
        schema, found = document.schema, Passages.of(document.tokens, self.schema)
        sums, lengths = self._passage_votes(found)
        best = int((sums / lengths).argmax())
        vote = float(sums[best] / lengths[best])
        factor = (
            share
            * guard.passage
            * (guard.passage_limit / vote if vote > guard.passage_limit else 1)
        )
        chosen = passages.positions(len(document.tokens))[best]
        slots = schema.place(schema.numbers["words"], with_pairs(document.tokens)[chosen])
        weights = self._weights.look_up(slots)[:, 0] / _repeats(slots, found.slots[best])
        at = TOKEN_PAIRS.offsets(document.full_text)[chosen]
        attribution.add_passage(at, factor * weights / lengths[best])


def _repeats(slots: Slots, in_order: Slots) -> Offsets:
    return in_order.searchsorted(slots, side="right") - in_order.searchsorted(slots)
