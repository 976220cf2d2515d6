"""Our own candidates: blends of linear SVMs, two on each view of the hashed vector."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np

from ubefilter.features.grams import BOUNDS, VIEWS, WIDTH
from ubefilter.learners.base import Floats, Indices, Matrix
from ubefilter.learners.ngram_svm import NgramSVM, Scaling
from ubefilter.model.gram_scorer import GramScorer
from ubefilter.model.model import Variant
from ubefilter.trainer.corpus import Vectors
from ubefilter.trainer.family import Fit
from ubefilter.trainer.recipe import Blend, Recipe

SCALINGS: tuple[Scaling, ...] = get_args(Scaling)


@dataclass(frozen=True, slots=True)
class NgramFamily:
    recipe: Recipe
    is_graded: bool = True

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
        shares = np.array([self._blend(variant).shares for variant in variants])
        members = {
            view: self._fit_view(vectors, train, view)
            for view in np.flatnonzero(shares.any(axis=0)).tolist()
        }
        for variant, own in zip(variants, shares, strict=True):
            scorer = _export(members, own / own.sum() / len(SCALINGS), self.recipe.ngram.max_slots)
            # Scored as it will be served, rounding included. A copy keeps the table out of export.
            scores = _score(replace(scorer), vectors.slots, scored)
            yield Fit((variant,), scores, partial(replace, scorer))

    def _fit_view(self, vectors: Vectors, train: Indices, view: int) -> list[NgramSVM]:
        cells = vectors.slots[:, BOUNDS[view] : BOUNDS[view + 1]][train]
        settings, has_intercept = self.recipe.ngram, not VIEWS[view].accuses_only
        options = (settings.c, settings.smoothing, has_intercept, self.recipe.seed, settings.floor)
        return [NgramSVM(each, *options).fit(cells, vectors.is_spam[train]) for each in SCALINGS]


def _export(members: dict[int, list[NgramSVM]], shares: Floats, limit: int | None) -> GramScorer:
    table = np.zeros((WIDTH, 2 * len(SCALINGS)), dtype=np.float16)
    unknown = np.zeros((len(VIEWS), table.shape[1]), dtype=np.float16)
    counts = np.zeros(WIDTH)
    floors = np.zeros((len(VIEWS), len(SCALINGS)))
    intercept = 0.0
    for view in np.flatnonzero(shares).tolist():
        span = slice(BOUNDS[view], BOUNDS[view + 1])
        for number, member in enumerate(members[view]):
            # A view that can't even fit its training mail, as when headers were lost, is noise.
            share = shares[view] * (1 if VIEWS[view].accuses_only else member.explained_**2)
            table[span, 2 * number] = share * member.coef_
            table[span, 2 * number + 1] = member.squares_
            counts[span] = member.counts_
            unknown[view, 2 * number + 1] = member.squares_[member.counts_.argmin()]
            floors[view, number] = member.floor_
            intercept += share * member.intercept_
    if limit is not None:
        counts[np.argsort(-counts, kind="stable")[limit:]] = 0
    known, plain_floors = counts > 0, tuple(map(tuple, floors.tolist()))
    return GramScorer(np.packbits(known), table[known], unknown, plain_floors, float(intercept))


def _score(scorer: GramScorer, slots: Matrix, rows: Indices) -> Floats:
    scorer.prepare()
    columns, starts = np.asarray(slots.indices), np.asarray(slots.indptr)
    own = (columns[starts[row] : starts[row + 1]].astype(np.uint32) for row in rows)
    return np.array([scorer.score_slots(each) for each in own])
