"""The papers' learners, on the terms of highest information gain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import normalize

from ubefilter.learners.base import Estimator, Floats, Indices, Matrix
from ubefilter.learners.metacost import metacost_sweep
from ubefilter.learners.rocchio import Rocchio
from ubefilter.learners.terms import top_terms
from ubefilter.learners.weighting import weighting_sweep
from ubefilter.model.model import Variant
from ubefilter.trainer.corpus import Vectors
from ubefilter.trainer.export import export
from ubefilter.trainer.family import Fit
from ubefilter.trainer.recipe import Recipe


@dataclass(frozen=True, slots=True)
class TermFamily:
    """Binary terms, or tf.idf for Rocchio, under each of `methods`."""

    code: str
    name: str
    estimator: Estimator
    methods: tuple[str, ...]
    recipe: Recipe
    is_graded: bool = True

    @property
    def variants(self) -> list[Variant]:
        return [
            Variant(self.code, method, ratio)
            for method in self.methods
            for ratio in ([None] if method == "threshold" else self.recipe.cost_ratios)
        ]

    def title(self, variant: Variant) -> str:
        return self.name

    def fit(
        self, vectors: Vectors, train: Indices, scored: Indices, variants: Sequence[Variant]
    ) -> Iterator[Fit]:
        labels = vectors.is_spam[train]
        columns = top_terms(vectors.term_counts[train], labels, self.recipe.terms)
        values, idf = self._weigh(vectors.term_counts[:, columns], train)
        sharing: dict[Estimator, list[Variant]] = {}
        for variant, fitted in self._sweep(values[train], labels, variants):
            sharing.setdefault(fitted, []).append(variant)
        to_score = values[scored]
        for fitted, alike in sharing.items():
            exporter = partial(export, fitted, vectors.vocabulary, columns, idf)
            yield Fit(tuple(alike), fitted.decision_function(to_score), exporter)

    def _weigh(self, counts: Matrix, train: Indices) -> tuple[Matrix, Floats]:
        present = (counts > 0).astype(np.float64)
        if not isinstance(self.estimator, Rocchio):
            return present, np.empty(0)
        idf = np.log2(len(train) / present[train].sum(axis=0).clip(min=1))
        return normalize(counts @ sparse.diags_array(idf)), idf

    def _sweep(
        self, values: Matrix, labels: Matrix, variants: Sequence[Variant]
    ) -> Iterator[tuple[Variant, Estimator]]:
        for method in dict.fromkeys(variant.method for variant in variants):
            wanted = [variant for variant in variants if variant.method == method]
            ratios = [variant.cost_ratio or 1.0 for variant in wanted]
            if method == "weighting":
                fits = weighting_sweep(self.estimator, values, labels, ratios)
            elif method == "metacost":
                fits = metacost_sweep(self.estimator, values, labels, ratios, self.recipe.seed)
            else:
                fits = [clone(self.estimator).fit(values, labels)]
            yield from zip(wanted, fits, strict=True)


@dataclass(frozen=True, slots=True)
class KernelFamily:
    """GA-SVM on inputs like Spambase's: percentages of a few terms, then the statistics."""

    estimator: Estimator
    recipe: Recipe
    is_graded: bool = True

    @property
    def variants(self) -> list[Variant]:
        return [Variant("GA", "threshold")]

    def title(self, variant: Variant) -> str:
        return "GA-SVM"

    def fit(
        self, vectors: Vectors, train: Indices, scored: Indices, variants: Sequence[Variant]
    ) -> Iterator[Fit]:
        settings, counts = self.recipe.ga_svm, vectors.term_counts
        columns = top_terms(counts[train], vectors.is_spam[train], settings.terms)
        shares = 100 * counts[:, columns].toarray() / counts.sum(axis=1).clip(min=1)[:, None]
        values = np.hstack([shares, vectors.statistics])
        size = min(len(train), settings.max_messages)
        sample = train[np.arange(size) * len(train) // size]
        fitted = clone(self.estimator).fit(values[sample], vectors.is_spam[sample])
        exporter = partial(export, fitted, vectors.vocabulary, columns, np.empty(0))
        yield Fit(tuple(variants), fitted.decision_function(values[scored]), exporter)
