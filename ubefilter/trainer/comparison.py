"""Fitting every variant of every learner in every fold, and keeping the held-out scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ubefilter.learners.base import Flags, Floats, Indices
from ubefilter.learners.c45 import C45
from ubefilter.learners.ga_svm import GASVM, FitnessWeights
from ubefilter.learners.genetic import Evolution
from ubefilter.learners.naive_bayes import NaiveBayes
from ubefilter.learners.part import PART
from ubefilter.learners.rocchio import Rocchio
from ubefilter.learners.svm import LinearSVM
from ubefilter.model.model import Anchor, Variant
from ubefilter.trainer.checkpoint import Checkpoint
from ubefilter.trainer.corpus import Vectors
from ubefilter.trainer.family import Family, Fit
from ubefilter.trainer.folds import Fold
from ubefilter.trainer.ngram_family import NgramFamily
from ubefilter.trainer.recipe import Recipe
from ubefilter.trainer.term_families import KernelFamily, TermFamily
from ubefilter.trainer.workers import Workers

ANCHOR_ROWS = 500
"""Training messages of each class that are scored to find a fit's anchor."""


@dataclass(frozen=True, eq=False)
class HeldOutScores:
    variant: Variant
    title: str
    is_graded: bool
    scores: Floats
    """Anchored, one for each validation message. Weighting and MetaCost flag above zero."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each array has one entry for each validation message."""

    rows: Indices
    fold: Indices
    is_spam: Flags
    trials: list[HeldOutScores]


def families(recipe: Recipe) -> list[Family]:
    methods, ga = recipe.methods, recipe.ga_svm
    evolution = Evolution(population=ga.population, generations=ga.generations)
    fitness = FitnessWeights(elimination=ga.elimination)
    known: dict[str, Family] = {
        "ngram": NgramFamily(recipe),
        "c45": TermFamily("C45", "a C4.5 tree", C45(), methods, recipe, is_graded=False),
        "naive-bayes": TermFamily("NB", "naive Bayes", NaiveBayes(), methods, recipe),
        "part": TermFamily("PA", "PART rules", PART(), methods, recipe, is_graded=False),
        "svm": TermFamily("SV", "a linear SVM", LinearSVM(), methods, recipe),
        "rocchio": TermFamily("RO", "Rocchio", Rocchio(), ("threshold",), recipe),
        "ga-svm": KernelFamily(
            GASVM(ga.kernel, evolution=evolution, fitness=fitness, random_state=recipe.seed), recipe
        ),
    }
    return [known[name] for name in recipe.families]


def compare(
    vectors: Vectors,
    folds: Sequence[Fold],
    recipe: Recipe,
    workers: Workers,
    title: str = "Comparing classifiers",
    checkpoint: Checkpoint | None = None,
    prefix: str = "all",
) -> Comparison:
    """`prefix` tells apart the comparisons that share one checkpoint."""
    compared = dict(zip(recipe.families, families(recipe), strict=True))
    scores: dict[tuple[str, int], Floats] = {}
    to_do = []
    for name, number in product(compared, range(len(folds))):
        task = f"{prefix}-{name}-{number}"
        if checkpoint and (kept := checkpoint.scores(task, folds[number])) is not None:
            scores[name, number] = kept
        else:
            to_do.append((task, name, number))
    tasks = [(compared[name], vectors, folds[number]) for _, name, number in to_do]
    results = workers.map(title, _validate, tasks, len(tasks)) if tasks else iter(())
    for (task, name, number), result in zip(to_do, results, strict=True):
        scores[name, number] = result
        if checkpoint:
            checkpoint.save(task, number, folds[number], result)
    trials = [
        HeldOutScores(variant, family.title(variant), family.is_graded, own)
        for name, family in compared.items()
        for variant, own in zip(
            family.variants,
            np.hstack([scores.pop((name, number)) for number in range(len(folds))]),
            strict=True,
        )
    ]
    rows = np.concatenate([fold.test for fold in folds])
    fold = np.arange(len(folds)).repeat([len(each.test) for each in folds])
    return Comparison(rows, fold, vectors.is_spam[rows], trials)


def _validate(family: Family, vectors: Vectors, fold: Fold) -> Floats:
    """One row for each of the family's variants."""
    found = {
        variant: (scores - anchor.centre) / anchor.unit
        for variant, _, anchor, scores in anchored_fits(family, vectors, fold, family.variants)
    }
    return np.array([found[variant] for variant in family.variants], np.float64)


def anchored_fits(
    family: Family, vectors: Vectors, fold: Fold, variants: Sequence[Variant]
) -> Iterator[tuple[Variant, Fit, Anchor, Floats]]:
    """Each variant's fit and anchor, and its raw scores of the fold's test rows.

    Scores grow and shift with the amount of mail. On the anchored scale, the median training
    ham of any fit is at -1 and the median spam at 1, so a threshold means the same in all.
    """
    ham, spam = (
        rows[:: len(rows) // ANCHOR_ROWS + 1]
        for rows in map(fold.anchor_rows, (~vectors.is_spam, vectors.is_spam))
    )
    for fit in family.fit(vectors, fold.train, np.concatenate([ham, spam, fold.test]), variants):
        of_ham, of_spam, of_test = np.split(fit.scores, [len(ham), len(ham) + len(spam)])
        low, high = float(np.median(of_ham)), float(np.median(of_spam))
        unit = (high - low) / 2 if high - low > 1e-6 else 1.0
        for variant in fit.variants:
            centre = (low + high) / 2 if variant.method == "threshold" else 0.0
            yield variant, fit, fit.anchor or Anchor(centre, unit), of_test
