"""What every estimator promises."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from ubefilter.learners.base import LinearLearner
from ubefilter.learners.c45 import C45
from ubefilter.learners.ga_svm import GASVM
from ubefilter.learners.genetic import Evolution
from ubefilter.learners.kernels import KernelSVM
from ubefilter.learners.metacost import MetaCost
from ubefilter.learners.naive_bayes import NaiveBayes
from ubefilter.learners.ngram_svm import NgramSVM
from ubefilter.learners.part import PART
from ubefilter.learners.rocchio import Rocchio
from ubefilter.learners.svm import LinearSVM
from ubefilter.learners.threshold import Threshold
from ubefilter.learners.weighting import Weighting

LEARNERS = [C45(), PART(), NaiveBayes(), LinearSVM(), Rocchio(), KernelSVM()]
# Their columns are scaled by plain counts of messages, so a weight bears on the loss alone.
NGRAM_SVMS = [NgramSVM("idf"), NgramSVM("log-count-ratio")]
# These draw or split rows, so a weight is not quite so many copies.
COMPOUNDS = [
    GASVM(evolution=Evolution(population=4, generations=1)),
    Threshold(Rocchio(), 2),
    Threshold(SVC(), 2),
    Weighting(C45(), 2),
    Weighting(SVC(), 2),
    MetaCost(PART(), 2, bags=3),
    MetaCost(LinearSVM(), 2, bags=3),
]
every_estimator = pytest.mark.parametrize("estimator", LEARNERS + NGRAM_SVMS + COMPOUNDS, ids=repr)

_random = np.random.default_rng(0)
y = (_random.random(240) < 0.4).astype(int)
_CHANCES = np.array([[0.8] * 4 + [0.1] * 4 + [0.3] * 8, [0.1] * 4 + [0.8] * 4 + [0.3] * 8])
X = (_random.random((240, 16)) < _CHANCES[y]).astype(float)


def decisions(estimator, *training):
    return clone(estimator).fit(*training).decision_function(X)


@every_estimator
def test_it_learns_under_cross_validation(estimator):
    assert cross_val_score(estimator, X, y, cv=3, error_score="raise").mean() > 0.85


@every_estimator
def test_it_predicts_spam_just_where_the_decision_is_positive(estimator):
    fitted = clone(estimator).fit(X, y)
    assert np.array_equal(fitted.predict(X), fitted.decision_function(X) > 0)
    if hasattr(fitted, "predict_proba"):
        probability = fitted.predict_proba(X)
        assert np.allclose(probability.sum(axis=1), 1)
        assert probability.min() >= 0
        assert np.array_equal(probability[:, 1] > 0.5, fitted.predict(X))
    if isinstance(fitted, LinearLearner):
        assert np.allclose(X @ fitted.coef_ + fitted.intercept_, fitted.decision_function(X))


@every_estimator
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, np.ndarray.tolist])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_the_form_of_the_input_makes_no_difference(estimator, form, dtype):
    given = form(X.astype(dtype))
    fitted = clone(estimator).fit(given, y)
    assert np.allclose(fitted.decision_function(given), decisions(estimator, X, y), atol=1e-3)


@every_estimator
def test_any_two_labels_work(estimator):
    names = np.array(["ham", "spam"])
    fitted = clone(estimator).fit(X, names[y])
    assert list(fitted.classes_) == ["ham", "spam"]
    assert np.array_equal(fitted.predict(X), names[clone(estimator).fit(X, y).predict(X)])


@every_estimator
@pytest.mark.parametrize("label", [0, 1, "junk"])
def test_one_class_in_training_is_predicted_everywhere(estimator, label):
    fitted = clone(estimator).fit(X, np.full(len(X), label))
    assert set(fitted.predict(X)) == {label}
    assert np.isfinite(fitted.decision_function(X)).all()
    assert set(fitted.decision_function(X) > 0) == {label == 1}


@every_estimator
def test_rows_of_no_weight_do_not_count(estimator):
    weights = np.arange(len(y)) >= 60
    poisoned = np.where(weights, y, 1 - y)
    assert np.allclose(
        decisions(estimator, X, poisoned, weights), decisions(estimator, X[60:], y[60:])
    )


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_a_weight_counts_as_so_many_copies(learner):
    copies = np.random.default_rng(1).integers(1, 5, len(y))
    repeated = decisions(learner, X.repeat(copies, axis=0), y.repeat(copies))
    tolerance = 0.1 if isinstance(learner, LinearSVM | KernelSVM) else 1e-9
    assert np.allclose(decisions(learner, X, y, copies), repeated, atol=tolerance)


@pytest.mark.parametrize("svm", NGRAM_SVMS, ids=repr)
def test_a_weight_multiplies_the_ngram_svms_penalty(svm):
    tenth = clone(svm).set_params(C=svm.C / 10)
    assert np.allclose(decisions(tenth, X, y, np.full(len(y), 10)), decisions(svm, X, y), atol=1e-3)
    cautious = decisions(tenth, X, y, np.where(y, 1, 30))
    assert (cautious > 0).sum() < (decisions(tenth, X, y) > 0).sum()


@every_estimator
def test_fitting_repeats_exactly_and_the_result_can_go_to_another_process(estimator):
    given = X.copy()
    fitted = pickle.loads(pickle.dumps(clone(estimator).fit(X[:99], 1 - y[:99]).fit(given, y)))
    assert np.array_equal(fitted.decision_function(X), decisions(estimator, X, y))
    assert np.array_equal(given, X)


@every_estimator
def test_bad_input_is_refused(estimator):
    with pytest.raises(NotFittedError):
        clone(estimator).predict(X)
    with pytest.raises(ValueError, match="3 labels"):
        clone(estimator).fit(X, np.arange(len(y)) % 3)
    with pytest.raises(ValueError, match="not negative"):
        clone(estimator).fit(X, y, -np.ones(len(y)))
    with pytest.raises(ValueError, match="features"):
        clone(estimator).fit(X, y).predict(X[:, :5])


def unlike_copies(reason):
    forms = ("dense", "sparse")
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in forms}


# The checks of scikit-learn that an estimator fails on purpose, and why.
EXCEPTIONS = {
    LinearSVM: unlike_copies("liblinear stops at a tolerance far above the check's 1e-7"),
    NgramSVM: unlike_copies("columns are scaled by counts of messages, whatever their weights"),
    Threshold: unlike_copies("copies of a row can fall into different folds"),
    Weighting: unlike_copies("the weights are rescaled to sum to the number of rows"),
    MetaCost: unlike_copies("a bootstrap sample has as many rows as the training set"),
    GASVM: unlike_copies("the search splits the rows at random")
    | {"check_parameters_default_constructible": "two defaults are frozen dataclasses"},
}
WRAPPERS = [Threshold(NaiveBayes()), Weighting(NaiveBayes()), MetaCost(NaiveBayes(), bags=2)]


# It warns of each check that needs pandas or the array API.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [*LEARNERS, NgramSVM(), COMPOUNDS[0], *WRAPPERS], ids=repr)
def test_it_passes_scikit_learns_own_checks(estimator):
    check_estimator(estimator, expected_failed_checks=EXCEPTIONS.get(type(estimator)))
