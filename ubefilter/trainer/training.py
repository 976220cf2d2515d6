"""A whole training run: validate the candidates, build the hull, fit its classifiers."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np
from msgspec import structs

from ubefilter.config.costs import DEFAULT_COST_RATIO, Costs
from ubefilter.mailboxes.period import Period
from ubefilter.model.choice import Estimate, Vertex, overlay
from ubefilter.model.model import REQUIRED, Anchor, Model, Provenance, Variant
from ubefilter.model.scorer import Scorer
from ubefilter.roc.hull import FLAG_NOTHING, Conditions, Corner, convex_hull
from ubefilter.roc.metrics import auc
from ubefilter.trainer.candidates import Candidate, Candidates
from ubefilter.trainer.checkpoint import Checkpoint, Folds
from ubefilter.trainer.comparison import Comparison, anchored_fits, compare, families
from ubefilter.trainer.corpus import Corpus, Vectors
from ubefilter.trainer.estimates import estimate_rates
from ubefilter.trainer.family import METHOD_NAMES, Family
from ubefilter.trainer.folds import Fold, forward_folds, site_folds
from ubefilter.trainer.recipe import Recipe
from ubefilter.trainer.timeline import Timeline
from ubefilter.trainer.with_standings import with_standings
from ubefilter.trainer.workers import Workers

MIN_MESSAGES = 50
"""Of each class."""
MIN_SAVING = 0.1
"""The share of the expected cost that mail from outside the period must save, to be learnt."""

Fitted = dict[Variant, tuple[Scorer, Anchor]]


@dataclass(frozen=True, eq=False)
class Outcome:
    """The model, and the evidence behind it for the report."""

    model: Model
    corpus: Corpus
    comparison: Comparison
    candidates: list[Candidate]


def train(
    corpus: Corpus,
    recipe: Recipe,
    costs: Costs,
    workers: Workers,
    paths: Sequence[Path] = (),
    checkpoint: Checkpoint | None = None,
) -> Outcome:
    """`paths` are the named mailboxes, for a recipe that validates by site."""
    vectors = corpus.vectors
    by_site = recipe.validation.scheme == "sites"
    timeline = Timeline.undivided(vectors) if by_site else Timeline.of(vectors)
    spam_rate = float(vectors.is_spam[timeline.within].mean())

    def new_folds() -> Folds:
        if by_site:
            return site_folds(corpus, paths), []
        return forward_folds(corpus, recipe.validation, timeline)

    folds, notes = checkpoint.folds(timeline, new_folds) if checkpoint else new_folds()
    if timeline.surplus.any():
        timeline, comparison = _try_surplus(
            vectors, folds, timeline, recipe, spam_rate, workers, checkpoint
        )
    else:
        comparison = compare(vectors, folds, recipe, workers, checkpoint=checkpoint)
    judge = Candidates(comparison, recipe.cost_ratios, spam_rate, by_site)
    candidates = judge.judged_on()
    corners = convex_hull(candidates)
    winners = _winners(corners, candidates, comparison)
    variants = [winner.trial.variant for winner in winners]
    fitted = _fit_final(vectors, timeline, recipe, variants, workers)
    estimates = estimate_rates(corners, judge, comparison)
    hull = tuple(
        _vertex(corner, winner, estimate, comparison, fitted)
        for corner, winner, estimate in zip(corners, winners, estimates, strict=True)
    )
    provenance = Provenance(
        ham=int((vectors.weights[~vectors.is_spam] > 0).sum()),
        spam=int((vectors.weights[vectors.is_spam] > 0).sum()),
        validation_ham=int((~comparison.is_spam).sum()),
        validation_spam=int(comparison.is_spam.sum()),
        candidates=len(candidates),
        recipe=msgspec.json.encode(recipe).decode(),
        fits=tuple((variant, anchor) for variant, (_, anchor) in fitted.items()),
        version=version("ubefilter"),
        is_starter=recipe.starter,
        notes=tuple(notes),
        period=(timeline.period.start, timeline.period.end) if timeline.period else None,
        period_spam_rate=spam_rate,
        older_left_out=int((timeline.surplus & ~timeline.learnt).sum()),
    )
    scorers = tuple(scorer for scorer, _ in fitted.values())
    model = Model(recipe.features, hull, scorers, overlay(recipe.costs, costs), provenance)
    return Outcome(with_standings(model, corpus, judge, comparison), corpus, comparison, candidates)


def refit(
    model: Model,
    vectors: Vectors,
    workers: Workers,
    only: Sequence[Vertex] = (),
    known_fits: dict[Hashable, Fitted] | None = None,
) -> Model:
    """The same classifiers at the same thresholds, fitted on this mail; nothing is validated.

    The vectors must have been read with the model's feature settings. With `only`, the other
    vertices' classifiers stay as they are. Calls on the same vectors may share `known_fits`.
    """
    old = model.provenance.fits
    recipe = msgspec.json.decode(model.provenance.recipe, type=Recipe)
    # The thresholds carry over only to fits that are made and anchored in the same way.
    known = model.provenance.period
    timeline = Timeline.of(vectors, Period(*known)) if known else Timeline.undivided(vectors)
    if model.provenance.older_left_out:
        timeline = timeline.without_surplus()
    inputs = (model.provenance.recipe, timeline.learnt.tobytes(), timeline.within.tobytes())
    new = {} if known_fits is None else known_fits.setdefault(inputs, {})
    wanted = [old[vertex.scorer][0] for vertex in only or model.hull]
    new |= _fit_final(vectors, timeline, recipe, (v for v in wanted if v not in new), workers)
    fitted = {
        variant: new.get(variant, (scorer, anchor))
        for (variant, anchor), scorer in zip(old, model.scorers, strict=True)
    }

    def carried(vertex: Vertex) -> Vertex:
        variant, before = old[vertex.scorer]
        after = fitted[variant][1]
        threshold = after.centre + (vertex.threshold - before.centre) / before.unit * after.unit
        return replace(vertex, threshold=threshold, scale=REQUIRED / after.unit)

    provenance = replace(
        model.provenance,
        ham=int((vectors.weights[~vectors.is_spam] > 0).sum()),
        spam=int((vectors.weights[vectors.is_spam] > 0).sum()),
        fits=tuple((variant, anchor) for variant, (_, anchor) in fitted.items()),
        version=version("ubefilter"),
    )
    scorers = tuple(scorer for scorer, _ in fitted.values())
    return Model(model.features, tuple(map(carried, model.hull)), scorers, model.costs, provenance)


def _try_surplus(
    vectors: Vectors,
    folds: Sequence[Fold],
    timeline: Timeline,
    recipe: Recipe,
    spam_rate: float,
    workers: Workers,
    checkpoint: Checkpoint | None,
) -> tuple[Timeline, Comparison]:
    """The comparison, with the surplus mail only if the recipe's first family gains by it."""
    first, *others = recipe.families
    conditions = Conditions(DEFAULT_COST_RATIO, spam_rate)

    def run(option: Timeline, names: Sequence[str], title: str) -> Comparison:
        own = [fold.learning_only(option.learnt) for fold in folds]
        narrowed = structs.replace(recipe, families=tuple(names))
        prefix = "all" if (option.learnt & option.surplus).any() else "period"
        return compare(vectors, own, narrowed, workers, title, checkpoint, prefix)

    def cost(comparison: Comparison) -> float:
        hull = convex_hull(Candidates(comparison, recipe.cost_ratios, spam_rate).judged_on())
        return min(conditions.cost(corner.fp_rate, corner.tp_rate) for corner in hull)

    comparison = run(timeline, [first], "Trying all the mail")
    narrow = run(timeline.without_surplus(), [first], "Trying the period that has both classes")
    if cost(comparison) >= (1 - MIN_SAVING) * cost(narrow):
        timeline, comparison = timeline.without_surplus(), narrow
    rest = run(timeline, others, "Comparing classifiers").trials if others else []
    return timeline, replace(comparison, trials=comparison.trials + rest)


def _winners(
    corners: list[Corner], candidates: list[Candidate], comparison: Comparison
) -> list[Candidate]:
    """The candidate at each corner. A trivial corner borrows the best ranking, for its scores."""
    by_name = {candidate.classifier: candidate for candidate in candidates}
    real = [by_name[each.classifier] for each in corners if each.classifier in by_name]
    trials = dict.fromkeys(each.trial for each in real or candidates)
    ranker = max(trials, key=lambda trial: auc(trial.scores, comparison.is_spam))
    return [
        by_name.get(each.classifier)
        or Candidate(each.classifier, each.fp_rate, each.tp_rate, ranker, 0.0)
        for each in corners
    ]


def _vertex(
    corner: Corner, winner: Candidate, estimate: Estimate, comparison: Comparison, fitted: Fitted
) -> Vertex:
    variant = winner.trial.variant
    anchor = fitted[variant][1]
    if corner.fp_rate == corner.tp_rate:
        description = "tag nothing" if corner.classifier == FLAG_NOTHING else "tag everything"
        seen = replace(winner, threshold=-np.inf if corner.tp_rate else np.inf)
    else:
        description = f"{winner.trial.title} under the {METHOD_NAMES[variant.method]} method"
        seen = winner
    confusion = seen.confusion(comparison)
    return Vertex(
        **asdict(corner),
        description=description,
        false_positives=int(confusion.fp),
        true_positives=int(confusion.tp),
        estimate=estimate,
        scorer=list(fitted).index(variant),
        # Validation flags above the threshold and serving from it, so step over a tie.
        threshold=anchor.centre + (winner.threshold + 1e-9) * anchor.unit,
        scale=REQUIRED / anchor.unit,
    )


def _fit_final(
    vectors: Vectors,
    timeline: Timeline,
    recipe: Recipe,
    wanted: Iterable[Variant],
    workers: Workers,
) -> Fitted:
    order, rows = list(dict.fromkeys(wanted)), np.flatnonzero(timeline.learnt)
    tasks = [
        (family, vectors, Fold(rows, rows[:0], timeline.within), own)
        for family in families(recipe)
        if (own := [variant for variant in family.variants if variant in order])
    ]
    fitted: Fitted = {}
    for result in workers.map("Fitting the winners", _fit_family, tasks, len(tasks)):
        fitted |= result
    return {variant: fitted[variant] for variant in order}


def _fit_family(family: Family, vectors: Vectors, fold: Fold, variants: list[Variant]) -> Fitted:
    fits = anchored_fits(family, vectors, fold, variants)
    return {variant: (fit.export(), anchor) for variant, fit, anchor, _ in fits}
