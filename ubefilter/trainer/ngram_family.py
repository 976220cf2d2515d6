"""Our own candidates: blends of a linear SVM on each view, and of the weights of the traits.

Each view starts from what is known of all mail, and learns only what that gets wrong at this site.
So familiar mail is judged by the site's own, and any other much as the starter would judge it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import sparse

from ubefilter.features.traits.catalogue import NUMBERS, TRAITS
from ubefilter.learners.base import Flags, Floats, Indices, Matrix
from ubefilter.learners.ngram_svm import NgramSVM
from ubefilter.learners.trait_weights import fit_trait_weights
from ubefilter.model.correspondents import Correspondents, with_imitations
from ubefilter.model.model import Anchor, Variant
from ubefilter.model.passage import PassageGuard
from ubefilter.model.view_scorer import LENGTH_POWER, SCHEMA, WORDS, WORDS_SPAN, ViewScorer
from ubefilter.roc.metrics import reliability
from ubefilter.trainer.corpus import Vectors
from ubefilter.trainer.family import Fit
from ubefilter.trainer.general import GeneralKnowledge, load_general_knowledge, view_votes
from ubefilter.trainer.recipe import Blend, Recipe

GUARDED_CENTRE = 0.15
"""The guard only ever adds, so it moves the middle between the classes up from 0."""
SUPPORT_GAIN = 2.0
"""Chosen by the disguised spam that passed, and the strangers' good mail that was tagged."""
LEAST_LINK_TRUST = 0.25
HEADER_FLOOR = 1.0
"""A script's bare header shows little, and so should count for little."""
TRAIT_MESSAGES = 300
"""Mail comes in campaigns, so against `trait_penalty` it counts for at most this many messages."""

_PRIOR = np.array([trait.prior for trait in TRAITS], np.float64)
_SPANS = [slice(*SCHEMA.bounds[view : view + 2]) for view in range(len(SCHEMA.views))]
_IS_SHOWN = np.array([view.origin != "hidden" for view in SCHEMA.views])
_IS_BODY = np.array([view.origin == "body" for view in SCHEMA.views])
_IS_HEADER = np.array([view.origin == "header" for view in SCHEMA.views])
_IS_WORDING, _IS_LINK = (np.array([t.part == part for t in TRAITS]) for part in ("text", "links"))
_IS_OF_HEADER = ~(_IS_WORDING | _IS_LINK)
_FIELD_VIEWS = [SCHEMA.numbers["headers"], SCHEMA.numbers["form"]]
_OBSCURE_ORIGINS = [NUMBERS["from-unproven"], NUMBERS["from-unknown"]]
_MOST = np.iinfo(np.int16).max


@dataclass(frozen=True, slots=True)
class NgramFamily:
    recipe: Recipe
    is_graded: bool = True
    general: GeneralKnowledge | None = field(init=False)
    """Loaded here, since a worker on another machine may have another starter."""

    def __post_init__(self) -> None:
        is_needed = self.recipe.ngram.starter_words > 0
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
        views = np.flatnonzero(np.any([blend.shares for blend in blends], axis=0)).tolist()
        known = Correspondents()
        cells = _trait_cells(vectors, train, known, may_learn=not self.recipe.starter)
        weights = self._fit_traits(vectors, train, cells)
        # A starter's words must stand alone, as every site's model starts from them.
        offsets = {} if self.recipe.starter else self._offsets(vectors, train, cells, weights)
        learnt, trust = self._fit_views(vectors, train, views, offsets)
        learnt = replace(
            learnt, trait_weights=tuple(weights.tolist()), correspondents=known.as_array()
        )
        link_trust = self._link_trust(cells, vectors.is_spam[train], weights)
        slots, traits = vectors.slots[scored], _traits(vectors, scored, known)
        votes = np.zeros((len(scored), len(_SPANS)))
        for view in views:
            votes[:, view] = view_votes(learnt, view, slots[:, _SPANS[view]])
        general = self._general_votes(vectors, scored)
        tokens = [partial(vectors.tokens.__getitem__, row) for row in scored.tolist()]
        for variant, blend in zip(variants, blends, strict=True):
            shares = _shares(blend, trust)
            of_body = shares[_IS_BODY].sum()
            scorer = self._blended(learnt, blend, shares, of_body, link_trust)
            blended = votes * shares
            blended[:, WORDS] += of_body * general
            rows = zip(blended.tolist(), traits, tokens, strict=True)
            scores = np.array([scorer.total(*row).score for row in rows])
            centre = 0.0 if scorer.handicap is None else GUARDED_CENTRE
            # Most of a starter's score is that of the traits, which no SVM put on its scale.
            anchor = None if self.recipe.starter else Anchor(centre, 1.0)
            yield Fit((variant,), scores, partial(replace, scorer), anchor)

    def _general_votes(self, vectors: Vectors, rows: Indices) -> Floats:
        if self.general is None:
            return np.zeros(len(rows))
        return self.recipe.ngram.starter_words * self.general.votes(vectors, rows)

    def _offsets(
        self, vectors: Vectors, train: Indices, traits: Matrix, log_odds: Floats
    ) -> dict[str, Floats]:
        """What the views of the body and of the header start from, for each training message."""
        settings, general = self.recipe.ngram, self._general_votes(vectors, train)
        wording = traits @ (_IS_WORDING * log_odds)
        return {
            "body": general + settings.wording_traits * wording,
            "header": settings.header_traits * (traits @ (_IS_OF_HEADER * log_odds)),
        }

    def _fit_views(
        self, vectors: Vectors, train: Indices, views: list[int], offsets: dict[str, Floats]
    ) -> tuple[ViewScorer, Floats]:
        """Also the trust in each view, since one that can't even fit its training mail is noise.

        No SVM has an intercept, so that what is missing or wholly new counts neither way.
        """
        settings, labels = self.recipe.ngram, vectors.is_spam[train]
        options = (settings.c, settings.smoothing, False, self.recipe.seed, settings.floor)
        # Only the proportions count, so scores keep their scale where all labels weigh little.
        strengths = vectors.weights[train] / vectors.weights[train].mean()
        if self.recipe.starter:
            # Its weights even out its sources, as the few traits need. Words have room for all.
            strengths = strengths.clip(min=1)
        table = np.zeros(SCHEMA.width, np.int16)
        units, floors = [0.0] * len(_SPANS), [0.0] * len(_SPANS)
        trust = np.zeros(len(_SPANS))
        for view in views:
            cells = vectors.slots[:, _SPANS[view]][train]
            if not (weights := strengths * (np.diff(cells.indptr) > 0)).any():
                continue
            coef = np.zeros(cells.shape[1], np.float32)
            for scaling in settings.scalings:
                svm = NgramSVM(scaling, *options, LENGTH_POWER)
                if _IS_HEADER[view]:
                    # Or it learns the few usual senders by heart, and accuses every other one.
                    svm.set_params(least_squares=True, by_rarity=False)
                    svm.set_params(floor=max(settings.floor, HEADER_FLOOR))
                svm.fit(cells, labels, weights, offsets.get(SCHEMA.views[view].origin))
                coef += svm.coef_ / len(settings.scalings)
                trust[view] = max(trust[view], svm.explained_**2 if _IS_SHOWN[view] else 1.0)
            units[view], floors[view] = float(np.abs(coef).max()) / _MOST, svm.floor_
            table[_SPANS[view]] = np.rint(coef / (units[view] or 1))
        nothing = (0.0,) * len(TRAITS)
        scorer = ViewScorer(
            weights=table,
            units=tuple(units),
            floors=tuple(floors),
            general=np.empty(0, np.int16),
            general_unit=0.0,
            general_floor=0.0,
            trait_weights=nothing,
            trait_shares=nothing,
            correspondents=np.empty(0, np.uint32),
            handicap=None,
            link_excuse=settings.link_excuse,
            passage=PassageGuard() if self.recipe.starter else None,
        )
        return scorer, trust

    def _fit_traits(self, vectors: Vectors, train: Indices, cells: Matrix) -> Floats:
        weights = vectors.weights[train]
        weights = weights * min(1, TRAIT_MESSAGES / (weights.sum() or 1))
        prior = _PRIOR.copy()
        if self.general:
            learnt = self.general.scorer.trait_weights
            prior[: len(learnt)] = learnt
        labels, penalty = vectors.is_spam[train], self.recipe.ngram.trait_penalty
        fitted = fit_trait_weights(cells, labels, weights, prior, np.sign(_PRIOR), penalty)
        # So that forging a known domain is no better than using an unknown one.
        fitted[NUMBERS["from-unproven"]] = fitted[_OBSCURE_ORIGINS].max()
        return fitted

    def _link_trust(self, cells: Matrix, is_spam: Flags, log_odds: Floats) -> float:
        """Links count for much only where they alone tell the site's spam from its good mail."""
        trust = reliability(cells @ (_IS_LINK * log_odds), is_spam)
        return 1.0 if self.recipe.starter else max(round(trust, 2), LEAST_LINK_TRUST)

    def _blended(
        self, learnt: ViewScorer, blend: Blend, shares: Floats, of_body: float, link_trust: float
    ) -> ViewScorer:
        """`of_body` is the share of what the body's views started from."""
        settings = self.recipe.ngram
        # The traits count as much as the views that started from them, or alone if there are none.
        of_header = shares[_IS_HEADER].sum() if np.any(_IS_HEADER * blend.shares) else 1.0
        trait_shares = np.select(
            [_IS_LINK, _IS_WORDING],
            [link_trust * settings.link_traits, of_body * settings.wording_traits],
            of_header * settings.header_traits,
        )
        # A subject alone is no match for the body.
        is_guarded = shares[_FIELD_VIEWS].any() or self.recipe.starter
        is_sites_guard = is_guarded and not self.recipe.starter
        scorer = replace(
            learnt,
            units=tuple((shares * learnt.units).tolist()),
            trait_shares=tuple(trait_shares.tolist()),
            handicap=settings.disagreement if is_guarded else None,
            support_gain=SUPPORT_GAIN if is_sites_guard else None,
            has_leeway=is_sites_guard,
        )
        if not (of_body and self.general):
            return scorer
        starter = self.general.scorer
        return replace(
            scorer,
            general=starter.weights[WORDS_SPAN],
            general_unit=float(of_body * settings.starter_words * starter.units[WORDS]),
            general_floor=starter.floors[WORDS],
        )


def _shares(blend: Blend, trust: Floats) -> Floats:
    """What each view's vote is multiplied by."""
    # A view that the mail leaves empty must not hand its share to the starter or the traits.
    shares = np.array(blend.shares) * (trust > 0)
    total, shares = shares[_IS_SHOWN].sum() or 1, shares * trust
    if shares[_FIELD_VIEWS].any():
        # The guard needs the header at full strength, even if only one of its views can tell.
        whole = np.array(blend.shares)[_IS_HEADER].sum() * trust[_IS_HEADER].max()
        shares[_IS_HEADER] *= whole / shares[_IS_HEADER].sum()
    return np.asarray(shares / total)


def _trait_cells(vectors: Vectors, rows: Indices, known: Correspondents, may_learn: bool) -> Matrix:
    """Also fills `known`. Each good message is compared only with those before it.

    A starter may not learn: its senders are no correspondents of the sites that use it.
    """
    order = vectors.is_spam[rows].argsort(kind="stable")
    learns = may_learn & ~vectors.is_spam[rows[order]] & (vectors.weights[rows[order]] > 0)
    found = _traits(vectors, rows[order], known, learns)
    columns, ends = np.frombuffer(b"".join(found), np.uint8), np.cumsum([0, *map(len, found)])
    cells = sparse.csr_array((np.ones(len(columns)), columns, ends), (len(rows), len(TRAITS)))
    return cells[order.argsort()]


def _traits(
    vectors: Vectors, rows: Indices, known: Correspondents, learns: Flags | None = None
) -> list[bytes]:
    """Each row's traits, with those of imitation. `known` learns the rows that `learns` marks."""
    numbers, ends = np.asarray(vectors.traits.indices, np.uint8).tobytes(), vectors.traits.indptr
    found = []
    for at, row in enumerate(rows.tolist()):
        own, origin = numbers[ends[row] : ends[row + 1]], vectors.origins[row]
        found.append(with_imitations(own, origin, known.keys))
        if learns is not None and learns[at]:
            known.add(origin)
    return found
