"""The n-gram model of format 3: a linear classifier on each view, and a weight for each trait."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.document import Document
from ubefilter.features.formats import SCHEMAS
from ubefilter.features.schema import Slots
from ubefilter.features.tokenizers import TOKEN_PAIRS, Hashes, with_pairs
from ubefilter.features.traits.catalogue import NUMBERS, TRAITS, for_every_trait
from ubefilter.features.traits.wording import PHRASES, phrases_in
from ubefilter.model.correspondents import with_imitations
from ubefilter.model.explanation import PARTS, Explanation
from ubefilter.model.guard import guard_factors, guarded, leeway
from ubefilter.model.passage import Floats, PassageGuard
from ubefilter.model.reasons import Reason, Reasons
from ubefilter.model.scorer import Features, Scorer, require

LENGTH_POWER = 0.75
"""A view's weights are summed, and divided by this power of their number."""
UNSUPPORTED = 0.7
"""What a header that accuses counts for, if the text's most spam-like passage is neutral."""

SCHEMA = SCHEMAS[3]
WORDS = SCHEMA.numbers["words"]
WORDS_SPAN = slice(*SCHEMA.bounds[WORDS : WORDS + 2].tolist())
HEADER, BODY, HIDDEN, LINKS = range(4)
SIDE_OF_VIEW = [("header", "body", "hidden").index(view.origin) for view in SCHEMA.views]
SIDE_OF_TRAIT = [{"text": BODY, "links": LINKS}.get(each.part, HEADER) for each in TRAITS]
_PART_OF_VIEW = [
    {"links": "links", "headers": "headers", "form": "headers"}.get(view.name, "text")
    for view in SCHEMA.views
]
_IMITATIONS = frozenset(
    NUMBERS[name]
    for name in NUMBERS
    if name.startswith("domain-like-") or name == "name-of-correspondent"
)
"""Whoever poses as a colleague or a brand writes ordinary text, so that is no excuse for these."""
_WORDS_START = np.array(WORDS_SPAN.start, np.uint32)


class Tally(NamedTuple):
    """One message's score, with what it was summed from."""

    score: float
    sides: list[float]
    """The sums for HEADER, BODY, HIDDEN and LINKS."""
    votes: list[float]
    """One for each view."""
    traits: bytes
    raised: float = 0.0
    """What the most spam-like passage added to the sum for BODY."""
    support: float = 1.0
    """What the sum for HEADER was multiplied by."""


@dataclass(frozen=True, eq=False)
class ViewScorer(Scorer):
    kind = "views"

    weights: NDArray[np.int16]
    """One for each slot."""
    units: tuple[float, ...]
    """For each view, what a weight of 1 stands for."""
    floors: tuple[float, ...]
    """For each view, what is added to its number of slots."""
    general: NDArray[np.int16]
    """The starter's weights of the `words` view, or none."""
    general_unit: float
    general_floor: float
    trait_weights: tuple[float, ...]
    """In log odds."""
    trait_shares: tuple[float, ...]
    """What each trait's weight is multiplied by."""
    correspondents: NDArray[np.uint32]
    handicap: float | None
    """The guard's."""
    link_excuse: float = 1.0
    """What the traits of links count for when they speak for the message."""
    passage: PassageGuard | None = None
    support_gain: float | None = None
    """If given, a header that accuses counts for this much more for each unit of that passage."""
    has_leeway: bool = False

    def __post_init__(self) -> None:
        require(self.weights.shape == (SCHEMA.width,), "hash width")
        require(self.weights.dtype == self.general.dtype == np.int16, "precision")
        require(self.general.shape in ((0,), self.weights[WORDS_SPAN].shape), "general weights")
        require(len(self.units) == len(self.floors) == len(SCHEMA.views), "views")
        require(min(*self.floors, self.general_floor) >= 0, "floors")
        require(len(self.trait_weights) == len(self.trait_shares) <= len(TRAITS), "traits")
        require(self.correspondents.ndim == 1, "correspondents")
        require(self.passage is None or self.passage.length > 0, "passage")

    @cached_property
    def trait_votes(self) -> list[float]:
        return for_every_trait(np.multiply(self.trait_weights, self.trait_shares).tolist())

    @cached_property
    def _correspondents(self) -> frozenset[int]:
        return frozenset(self.correspondents.tolist())

    @cached_property
    def _topic_votes(self) -> dict[str, float]:
        """For each topic of wording, what its traits accuse a message of."""
        votes = {name: max(self.trait_votes[number], 0.0) for name, number in NUMBERS.items()}
        return {topic: votes[f"says-{topic}"] + votes[f"says-{topic}-again"] for topic in PHRASES}

    def suits(self, schema: int) -> bool:
        return schema == SCHEMA.version

    def prepare(self) -> None:
        _ = self.trait_votes, self._correspondents

    def score(self, document: Features) -> float:
        return self.tally(document).score

    def tally(self, document: Features) -> Tally:
        votes, traits = self._votes(document.slots), document.traits
        if known := self._correspondents:
            traits = with_imitations(traits, document.origin, known)
        return self.total(votes, traits, lambda: document.tokens)

    def total(self, votes: list[float], traits: bytes, tokens: Callable[[], Hashes]) -> Tally:
        """Most mail needs no tokens, and a long text's are costly."""
        sides, trait_votes = [0.0] * 4, self.trait_votes
        for side, vote in zip(SIDE_OF_VIEW, votes, strict=True):
            sides[side] += vote
        for trait in traits:
            sides[SIDE_OF_TRAIT[trait]] += trait_votes[trait]
        raised, support = 0.0, 1.0
        is_in_doubt = sides[HEADER] > max(sides[BODY], 0) and _IMITATIONS.isdisjoint(traits)
        if is_in_doubt and self.support_gain is not None:
            support = self._support(self.support_gain, tokens())
            sides[HEADER] *= support
        if self.passage:
            vote = float(self._best_passage(self.passage, tokens())[1].sum())
            raised = max(self.passage.score(vote) - sides[BODY], 0.0)
            sides[BODY] += raised
        header, body, hidden, links = sides
        # Hidden text may raise a score but never lower it, since padding there costs nothing.
        score = guarded(header, body, self._handicap(header, body)) + max(hidden, 0.0)
        # No disguise of the text or the header changes the links, so they stand outside the guard.
        score += links if links > 0 else self.link_excuse * links
        return Tally(score, sides, votes, traits, raised, support)

    def _handicap(self, header: float, body: float) -> float | None:
        if self.handicap is None or not self.has_leeway:
            return self.handicap
        return self.handicap + leeway(header, body)

    def header_part(self, tally: Tally) -> float:
        """What the score would lose without the header."""
        header, body = tally.sides[HEADER], tally.sides[BODY]
        return guarded(header, body, self._handicap(header, body)) - body

    def _support(self, gain: float, tokens: Hashes) -> float:
        """Padded spam still holds spam somewhere. Good mail with an unusual header seldom does."""
        slots, guard = SCHEMA.place(WORDS, with_pairs(tokens)), PassageGuard()
        votes: Floats = self.weights.take(slots).astype(np.float64) * self.units[WORDS]
        if len(self.general):
            votes += self.general.take(slots - _WORDS_START) * self.general_unit
        vote = float(guard.best(slots, votes)[1].sum() / guard.length**LENGTH_POWER)
        return min(max(UNSUPPORTED + gain * vote, 0.0), 1.0)

    def _best_passage(self, guard: PassageGuard, tokens: Hashes) -> tuple[int, Floats]:
        words = with_pairs(tokens)
        slots = SCHEMA.place(WORDS, words)
        length = (min(guard.length, len(slots)) + self.floors[WORDS]) ** LENGTH_POWER or 1
        votes: Floats = self.weights.take(slots).astype(np.float64) * (self.units[WORDS] / length)
        for at, topic, _ in phrases_in(words):
            votes[at] += guard.phrase_share * self._topic_votes[topic]
        return guard.best(slots, votes)

    def _votes(self, slots: Slots) -> list[float]:
        edges = slots.searchsorted(SCHEMA.bounds).tolist()
        views = [view for view in range(len(self.units)) if edges[view] < edges[view + 1]]
        starts = [edges[view] for view in views]
        sums = np.add.reduceat(self.weights.take(slots), starts, dtype=np.int64).tolist()
        votes = [0.0] * len(self.units)
        for view, total in zip(views, sums, strict=True):
            length = (edges[view + 1] - edges[view] + self.floors[view]) ** LENGTH_POWER
            votes[view] = total * self.units[view] / length
        if len(self.general) and len(words := slots[edges[WORDS] : edges[WORDS + 1]]):
            total = int(self.general.take(words - _WORDS_START).sum(dtype=np.int64))
            length = (len(words) + self.general_floor) ** LENGTH_POWER
            votes[WORDS] += total * self.general_unit / length
        return votes

    def _factors(self, tally: Tally) -> tuple[float, ...]:
        """What each side counts for."""
        header, body, hidden, links = tally.sides
        of_header, of_body = guard_factors(header, body, self._handicap(header, body))
        of_links = 1.0 if links > 0 else self.link_excuse
        return of_header * tally.support, of_body, float(hidden > 0), of_links

    def reasons(self, document: Document, tally: Tally, scale: float = 1.0) -> Reasons:
        factors, parts = [scale * each for each in self._factors(tally)], dict.fromkeys(PARTS, 0.0)
        for part, side, vote in zip(_PART_OF_VIEW, SIDE_OF_VIEW, tally.votes, strict=True):
            parts[part] += factors[side] * vote
        parts["text"] += factors[BODY] * tally.raised
        details, traits = document.profile.traits, []
        for number in tally.traits:
            points = factors[SIDE_OF_TRAIT[number]] * self.trait_votes[number]
            # What accuses a message is worth telling, even if the guard overruled its half.
            if points or self.trait_votes[number] > 0:
                name, part = TRAITS[number][:2]
                parts[part] += points
                traits.append(Reason(name, points, details.get(name, document.origin.domain)))
        traits.sort(key=lambda each: -abs(each.points))
        return Reasons(tuple(parts.items()), tuple(traits))

    def explain(self, document: Document) -> Explanation:
        """Hashes mean nothing to a reader, so hand each weight back to the text it came from."""
        from ubefilter.model.attribution import Attribution

        tally = self.tally(document)
        attribution = Attribution(document.texts, document.full_text)
        factors, counts = self._factors(tally), np.diff(document.slots.searchsorted(SCHEMA.bounds))
        for view, source, slots, at in SCHEMA.locate(document.texts):
            length = (counts[view] + self.floors[view]) ** LENGTH_POWER or 1
            weights = self.weights.take(slots) * (self.units[view] / length)
            if view == WORDS and len(self.general):
                length = (counts[view] + self.general_floor) ** LENGTH_POWER or 1
                weights += self.general.take(slots - _WORDS_START) * (self.general_unit / length)
            _, which, repeats = np.unique(slots, return_inverse=True, return_counts=True)
            attribution.add(source, at, factors[SIDE_OF_VIEW[view]] * weights / repeats[which])
        if self.passage and tally.raised and len(document.tokens):
            start, votes = self._best_passage(self.passage, document.tokens)
            at, blame = TOKEN_PAIRS.offsets(document.full_text)[start:], votes.clip(min=1e-9)
            points = factors[BODY] * tally.raised
            attribution.add_passage(at[: len(votes)], points * blame / blame.sum())
        return attribution.explanation().with_traits(self.reasons(document, tally).traits)
