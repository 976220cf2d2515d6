"""Our own candidates: blends of linear SVMs, two on each view of the hashed vector."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ubefilter.features.formats import NEWEST
from ubefilter.learners.base import Floats, Indices
from ubefilter.learners.ngram_svm import NgramSVM
from ubefilter.model.gram_scorer import GramScorer, Guard
from ubefilter.model.model import Variant
from ubefilter.trainer.corpus import Vectors
from ubefilter.trainer.family import Fit
from ubefilter.trainer.general import GeneralKnowledge, load_general_knowledge, score_rows
from ubefilter.trainer.recipe import Blend, Ngram, Recipe

GUARD_GAIN = 2.5
PASSAGE_SHARE = 0.3
"""The part of the body's share that the guarded score gives to the highest passage."""

_WORDS = NEWEST.numbers["words"]
_IS_BODY = np.array([view.origin == "body" for view in NEWEST.views])


@dataclass(frozen=True, slots=True)
class NgramFamily:
    recipe: Recipe
    is_graded: bool = True
    general: GeneralKnowledge | None = field(init=False)
    """Loaded here, since a worker on another machine may have another starter."""

    def __post_init__(self) -> None:
        is_needed = any(blend.general for blend in self.recipe.ngram.blends)
        object.__setattr__(self, "general", load_general_knowledge() if is_needed else None)

    @property
    def variants(self) -> list[Variant]:
        return [Variant(blend.code, "threshold") for blend in self.recipe.ngram.blends]

    def title(self, variant: Variant) -> str:
        return self._blend(variant).title

    def _blend(self, variant: Variant) -> Blend:
        return next(each for each in self.recipe.ngram.blends if each.code == variant.learner)

    def fit(
        self, vectors: Vectors, train: Indices, scored: Indices, variants: Sequence[Variant]
    ) -> Iterator[Fit]:
        blends = [self._blend(variant) for variant in variants]
        used = np.flatnonzero(np.any([blend.shares for blend in blends], axis=0)).tolist()
        members = {view: self._fit_view(vectors, train, view) for view in used}
        for variant, blend in zip(variants, blends, strict=True):
            # A view that the mail leaves empty must not hand its share to the starter.
            shares = np.array(blend.shares) * [bool(members.get(n)) for n in range(len(_IS_BODY))]
            scorer = _export(members, shares / (shares.sum() or 1), self.recipe.ngram)
            scores = score_rows(scorer, vectors, scored)
            if blend.general and self.general:
                scorer = replace(scorer, general=self.general.scorer, general_share=blend.general)
                scores = scores + blend.general * self.general.scores(vectors, scored)
            higher = np.maximum(scores[:, 0], scores[:, 1] - self.recipe.ngram.handicap)
            yield Fit((variant,), higher, partial(replace, scorer))

    def _fit_view(self, vectors: Vectors, train: Indices, view: int) -> list[NgramSVM]:
        """No SVM has an intercept, so that what is missing or wholly new counts neither way."""
        cells = vectors.slots[:, NEWEST.bounds[view] : NEWEST.bounds[view + 1]][train]
        weights = vectors.weights[train] * (np.diff(cells.indptr) > 0)
        if not weights.any():
            return []
        settings, labels = self.recipe.ngram, vectors.is_spam[train]
        options = (settings.c, settings.smoothing, False, self.recipe.seed, settings.floor)
        return [NgramSVM(each, *options).fit(cells, labels, weights) for each in settings.scalings]


def _export(members: dict[int, list[NgramSVM]], shares: Floats, settings: Ngram) -> GramScorer:
    views, count = NEWEST.views, len(settings.scalings)
    table = np.zeros((NEWEST.width, 2 * count), dtype=np.float16)
    unknown = np.zeros((len(views), 2 * count), dtype=np.float16)
    counts = np.zeros(NEWEST.width)
    floors = np.zeros((len(views), count))
    for view in np.flatnonzero(shares).tolist():
        span = slice(NEWEST.bounds[view], NEWEST.bounds[view + 1])
        for number, member in enumerate(members[view]):
            # A view that can't even fit its training mail is noise.
            trust = 1 if views[view].origin == "hidden" else member.explained_**2
            share = shares[view] / count * trust
            table[span, 2 * number] = share * member.coef_
            table[span, 2 * number + 1] = member.squares_
            counts[span] = member.counts_
            unknown[view, 2 * number + 1] = member.squares_[member.counts_.argmin()]
            floors[view, number] = member.floor_
    if settings.max_slots is not None:
        counts[np.argsort(-counts, kind="stable")[settings.max_slots :]] = 0
    known, plain_floors = counts > 0, tuple(map(tuple, floors.tolist()))
    guard = _guard(shares, settings)
    return GramScorer(
        np.packbits(known), table[known], unknown, plain_floors, 0.0, NEWEST.version, guard
    )


def _guard(shares: Floats, settings: Ngram) -> Guard | None:
    """None without headers, since a passage alone ranks mail poorly and stops little padding."""
    if not (shares[NEWEST.numbers["headers"]] or shares[NEWEST.numbers["form"]]):
        return None
    # The weights that a passage is scored with already include this share.
    included = shares[_WORDS] / len(settings.scalings)
    passage = PASSAGE_SHARE * shares[_IS_BODY].sum() / included if included else 0
    return Guard(GUARD_GAIN, GUARD_GAIN * float(passage), float(included), settings.handicap)
