"""The trainer shares work between cost ratios, and must come to what the public methods give."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from ubefilter.learners.c45 import C45
from ubefilter.learners.metacost import MetaCost
from ubefilter.learners.naive_bayes import NaiveBayes
from ubefilter.learners.svm import LinearSVM
from ubefilter.learners.terms import top_terms
from ubefilter.learners.threshold import Threshold, held_out_scores
from ubefilter.learners.weighting import Weighting
from ubefilter.model.model import Variant
from ubefilter.trainer.candidates import Candidates
from ubefilter.trainer.comparison import Comparison, HeldOutScores
from ubefilter.trainer.recipe import Recipe
from ubefilter.trainer.term_families import TermFamily

RECIPE = Recipe(seed=3, cost_ratios=(0.2, 1.0, 5.0), terms=30)

_random = np.random.default_rng(0)
is_spam = _random.random(6000) < 0.4
X = (_random.random((6000, 40)) < _random.uniform(0.15, 0.45, (2, 40))[is_spam * 1]) * 1.0


@pytest.mark.parametrize("learner", [NaiveBayes(), C45(), LinearSVM()], ids=repr)
def test_the_trainer_fits_what_the_public_methods_fit(learner):
    train, scored = np.arange(300), np.arange(300, 400)
    vectors = SimpleNamespace(is_spam=is_spam, term_counts=sparse.csr_array(X), vocabulary="")
    family = TermFamily("XX", "a learner", learner, RECIPE.methods, RECIPE)
    scores = {
        variant: fit.scores
        for fit in family.fit(vectors, train, scored, family.variants)
        for variant in fit.variants
    }
    terms = X[:, top_terms(X[train], is_spam[train], RECIPE.terms)]
    assert len(scores) == 7
    for variant, ours in scores.items():
        public = {
            "threshold": Threshold(learner),
            "weighting": Weighting(learner, variant.cost_ratio),
            "metacost": MetaCost(learner, variant.cost_ratio, random_state=RECIPE.seed),
        }[variant.method].fit(terms[train], is_spam[train])
        # The trainer picks a threshold later, from the scores of all its folds.
        decisions = public.decision_function(terms[scored]) + getattr(public, "threshold_", 0)
        assert ours == pytest.approx(decisions)


def test_the_trainers_thresholds_cost_what_the_public_methods_do():
    """The trainer smooths its counts against lucky winners, which fades as the mail grows."""
    unit = 3  # Puts the log odds near the trainer's scale, where the classes are at -1 and 1.
    scores = held_out_scores(NaiveBayes(), X, is_spam, np.ones(len(X)), folds=3)
    trial = HeldOutScores(Variant("NB", "threshold"), "naive Bayes", True, scores / unit)
    rows = np.arange(len(X))
    comparison = Comparison(rows, rows % 3, is_spam, [trial])
    chosen = Candidates(comparison, RECIPE.cost_ratios, is_spam.mean()).judged_on()

    def cost(threshold, ratio):
        flagged = scores > threshold
        return ratio * np.sum(flagged & ~is_spam) + np.sum(~flagged & is_spam)

    for ratio, candidate in zip(RECIPE.cost_ratios, chosen, strict=True):
        public = Threshold(NaiveBayes(), ratio).fit(X, is_spam).threshold_
        assert cost(candidate.threshold * unit, ratio) == pytest.approx(
            cost(public, ratio), rel=0.03
        )
