"""A fitted estimator as a scorer that needs numpy alone."""

import numpy as np

from ubefilter.learners.base import Estimator, Floats, Indices
from ubefilter.learners.c45 import C45
from ubefilter.learners.ga_svm import GASVM
from ubefilter.learners.part import PART
from ubefilter.model.scorer import Scorer
from ubefilter.model.term_scorers import KernelScorer, LinearScorer, RuleScorer, TreeScorer


def export(fitted: Estimator, vocabulary: str, columns: Indices, idf: Floats) -> Scorer:
    """The scorer's score is the estimator's decision on those columns of the vocabulary."""
    words = vocabulary.split("\n")
    terms = tuple(words[column] for column in columns)
    if isinstance(fitted, C45):
        tree = fitted.tree_
        tests, absent, present = np.array([tree.feature, tree.absent, tree.present], dtype=np.int64)
        return TreeScorer(terms, tests, absent, present, tree.spam_probability - 0.5)
    if isinstance(fitted, PART):
        return RuleScorer(
            tuple(
                (
                    tuple((terms[term], bool(present)) for term, present in rule.conditions),
                    float(rule.spam_probability) - 0.5,
                )
                for rule in fitted.rules_
            )
        )
    if isinstance(fitted, GASVM):
        return KernelScorer(
            terms,
            fitted.mean_,
            fitted.scale_,
            fitted.scaling_,
            fitted.support_vectors_,
            fitted.dual_coef_,
            float(fitted.intercept_),
            fitted.kernel,
            fitted.degree,
            float(fitted.gamma_),
            float(fitted.coef0),
        )
    return LinearScorer(terms, fitted.coef_, float(fitted.intercept_), idf)
