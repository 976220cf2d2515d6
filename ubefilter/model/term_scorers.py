"""The papers' classifiers, exported: linear models, trees, rule lists and kernel machines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.document import Document
from ubefilter.features.terms import STATISTICS
from ubefilter.model.explanation import Evidence, Explanation
from ubefilter.model.scorer import Features, Scorer, require

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


def _counts(terms: tuple[str, ...], document: Features) -> Floats:
    counts = document.terms
    return np.array([counts.get(term, 0) for term in terms], dtype=np.float64)


@dataclass(frozen=True, eq=False)
class LinearScorer(Scorer):
    kind = "linear"

    terms: tuple[str, ...]
    weights: Floats
    intercept: float
    idf: Floats
    """Empty for binary terms; otherwise they are weighted by tf.idf, to unit length."""

    def __post_init__(self) -> None:
        require(self.weights.shape == (len(self.terms),), "weights")
        require(self.idf.shape in ((0,), self.weights.shape), "idf")

    def _shares(self, document: Features) -> Floats:
        counts = _counts(self.terms, document)
        if not len(self.idf):
            return (counts > 0) * self.weights
        values = counts * self.idf
        return values * self.weights / (float(np.linalg.norm(values)) or 1.0)

    def score(self, document: Features) -> float:
        return float(self._shares(document).sum()) + self.intercept

    def explain(self, document: Document) -> Explanation:
        return Explanation.of_weights(
            map(Evidence.of_term, self.terms, self._shares(document).tolist())
        )


@dataclass(frozen=True, eq=False)
class TreeScorer(Scorer):
    """Node 0 is the root, children come after their parent, and a leaf tests term -1."""

    kind = "tree"

    terms: tuple[str, ...]
    tests: Integers
    absent: Integers
    present: Integers
    scores: Floats

    def __post_init__(self) -> None:
        nodes = len(self.tests)
        arrays = (self.tests, self.absent, self.present, self.scores)
        require(nodes and all(array.shape == (nodes,) for array in arrays), "tree")
        inner = np.flatnonzero(self.tests >= 0)
        require(self.tests.max() < len(self.terms), "tree terms")
        for children in (self.absent[inner], self.present[inner]):
            require(((inner < children) & (children < nodes)).all(), "tree branches")

    def _path(self, document: Features) -> tuple[list[str], int]:
        tested, node = [], 0
        while (test := self.tests[node]) >= 0:
            tested.append(self.terms[test])
            node = (self.present if tested[-1] in document.terms else self.absent)[node]
        return tested, node

    def score(self, document: Features) -> float:
        return float(self.scores[self._path(document)[1]])

    def explain(self, document: Document) -> Explanation:
        tested, _ = self._path(document)
        steps = (Evidence.of_term(term, present=term in document.terms) for term in tested)
        return Explanation("path", tuple(steps))


Conditions = tuple[tuple[str, bool], ...]


@dataclass(frozen=True, eq=False)
class RuleScorer(Scorer):
    """The first rule whose terms are all present or absent as it asks gives the score."""

    kind = "rules"

    rules: tuple[tuple[Conditions, float], ...]

    def __post_init__(self) -> None:
        require(self.rules and not self.rules[-1][0], "default rule")

    def _matches(self, document: Features) -> Iterator[tuple[Conditions, float]]:
        terms = document.terms
        for conditions, score in self.rules:
            if all((term in terms) == present for term, present in conditions):
                yield conditions, score

    def score(self, document: Features) -> float:
        return next(self._matches(document))[1]

    def explain(self, document: Document) -> Explanation:
        conditions, _ = next(self._matches(document))
        steps = (Evidence.of_term(term, present=present) for term, present in conditions)
        return Explanation("rule", tuple(steps))


@dataclass(frozen=True, eq=False)
class KernelScorer(Scorer):
    """GA-SVM. Its inputs are each term's percentage of all terms, then the statistics."""

    kind = "kernel"

    terms: tuple[str, ...]
    mean: Floats
    scale: Floats
    scaling: Floats
    support_vectors: Floats
    dual_weights: Floats
    intercept: float
    kernel: Literal["poly", "rbf", "sigmoid"]
    degree: int
    gamma: float
    coef0: float

    def __post_init__(self) -> None:
        inputs = len(self.terms) + len(STATISTICS)
        require(self.mean.shape == self.scale.shape == self.scaling.shape == (inputs,), "inputs")
        require(self.support_vectors.shape == (len(self.dual_weights), inputs), "support vectors")

    def _inputs(self, document: Features) -> Floats:
        shares = 100 * _counts(self.terms, document) / max(sum(document.terms.values()), 1)
        return np.concatenate([shares, document.statistics])

    def _decide(self, inputs: Floats) -> float:
        point = (np.log1p(inputs) - self.mean) / self.scale
        if self.kernel == "rbf":
            similarity = np.exp(-self.gamma * ((self.support_vectors - point) ** 2 @ self.scaling))
        else:
            inner = self.gamma * (self.support_vectors @ (point * self.scaling)) + self.coef0
            similarity = inner**self.degree if self.kernel == "poly" else np.tanh(inner)
        return float(similarity @ self.dual_weights) + self.intercept

    def score(self, document: Features) -> float:
        return self._decide(self._inputs(document))

    def explain(self, document: Document) -> Explanation:
        """An input's weight is how far the score would fall without it."""
        inputs = self._inputs(document)
        names = [*self.terms, *(f"shape:{name}" for name in STATISTICS)]
        score, positions = self._decide(inputs), np.arange(len(inputs))
        return Explanation.of_weights(
            Evidence.of_term(names[at], score - self._decide(inputs * (positions != at)))
            for at in np.flatnonzero(inputs)
        )


SCORERS: dict[str, type[Scorer]] = {
    each.kind: each for each in (LinearScorer, TreeScorer, RuleScorer, KernelScorer)
}
