"""Table 1 of Wang, Yu and Liu (2005): GA-SVM against a plain SVM on Spambase."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from ubefilter.errors import UbefilterError
from ubefilter.learners.base import Flags, Floats
from ubefilter.learners.ga_svm import GASVM, FitnessWeights
from ubefilter.learners.kernels import KernelSVM
from ubefilter.reproduction.spambase_recipe import PLAIN, SpambaseRecipe


@dataclass(frozen=True, slots=True)
class Row:
    """A line of the table. The paper calls accuracy "precision"."""

    algorithm: str
    C: float
    features: float
    support_vectors: float
    train_accuracy: float
    test_accuracy: float
    cpu_seconds: float | None = None
    seed: int | None = None


PUBLISHED = (
    Row("SVM", 2.3229, 57, 919, 0.9438, 0.8773),
    Row("GA-SVM", 2.5754, 52, 905, 0.9443, 0.8789),
)


def run_spambase(X: Floats, spam: Flags, recipe: SpambaseRecipe, jobs: int) -> Iterator[Row]:
    """A row for each seed and algorithm, as soon as it is known."""
    for seed in recipe.seeds:
        train = draw_training_rows(spam, recipe, seed)
        for name, svm in _algorithms(recipe, seed, jobs):
            start = time.process_time()
            svm.fit(X[train], spam[train])
            yield Row(
                algorithm=name,
                seed=seed,
                cpu_seconds=time.process_time() - start,
                C=svm.C_,
                features=int(np.count_nonzero(svm.scaling_)),
                support_vectors=len(svm.support_vectors_),
                train_accuracy=svm.score(X[train], spam[train]),
                test_accuracy=svm.score(X[~train], spam[~train]),
            )


def draw_training_rows(spam: Flags, recipe: SpambaseRecipe, seed: int) -> Flags:
    random = np.random.default_rng(seed)
    train = np.zeros(len(spam), dtype=bool)
    for name, members, count in (
        ("ham", ~spam, recipe.train_ham),
        ("spam", spam, recipe.train_spam),
    ):
        if members.sum() <= count:
            raise UbefilterError(
                f"the corpus has {members.sum()} {name}; training on {count} leaves none to test. "
                f"Give the whole of spambase.data, or lower train_{name} in the recipe."
            )
        train[random.permutation(np.flatnonzero(members))[:count]] = True
    return train


def means(rows: Sequence[Row]) -> list[Row]:
    """Each algorithm's mean over the seeds."""
    figures = ("C", "features", "support_vectors", "train_accuracy", "test_accuracy", "cpu_seconds")
    return [
        Row(
            name,
            **{
                figure: fmean(getattr(row, figure) for row in rows if row.algorithm == name)
                for figure in figures
            },
            seed=None,
        )
        for name in dict.fromkeys(row.algorithm for row in rows)
    ]


def _algorithms(recipe: SpambaseRecipe, seed: int, jobs: int) -> Iterator[tuple[str, KernelSVM]]:
    yield PLAIN, KernelSVM(recipe.kernel, degree=recipe.degree, C=recipe.C)
    for search in recipe.search:
        svm = GASVM(
            recipe.kernel,
            degree=recipe.degree,
            C=recipe.C,
            evolution=recipe.evolution.build(),
            fitness=FitnessWeights(search.accuracy, search.elimination, search.margin),
            bits=recipe.bits,
            n_jobs=jobs,
            random_state=seed,
        )
        yield search.name, svm
