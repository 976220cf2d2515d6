import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import mutual_info_score
from sklearn.naive_bayes import BernoulliNB
from sklearn.svm import SVC

from ubefilter.learners.naive_bayes import NaiveBayes
from ubefilter.learners.ngram_svm import NgramSVM
from ubefilter.learners.rocchio import Rocchio
from ubefilter.learners.svm import LinearSVM
from ubefilter.learners.terms import information_gain, top_terms

_random = np.random.default_rng(0)
y = (_random.random(400) < 0.3).astype(int)
X = (_random.random((400, 20)) < _random.uniform(0.05, 0.6, (2, 20))[y]).astype(float)


def test_naive_bayes_is_bernoulli_with_a_laplace_prior():
    prior = (np.bincount(y) + 1) / (len(y) + 2)
    expected = BernoulliNB(class_prior=prior).fit(X, y).predict_proba(X)
    assert np.allclose(NaiveBayes().fit(X, y).predict_proba(X), expected)


def test_the_svm_decides_as_an_smo_solver_does():
    expected = SVC(kernel="linear").fit(X, y).predict(X)
    assert np.mean(LinearSVM().fit(X, y).predict(X) == expected) >= 0.99


def test_the_svm_takes_64_bit_indices():
    wide = sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    assert np.array_equal(LinearSVM().fit(wide, y).coef_, LinearSVM().fit(X, y).coef_)


def test_rocchio_weighs_its_own_class_four_times_the_other():
    fitted = Rocchio().fit([[1, 0], [0, 1]], [0, 1])
    assert fitted.coef_ == pytest.approx(np.array([-5, 5]) / np.sqrt(17))


def test_information_gain_is_mutual_information_in_bits():
    expected = [mutual_info_score(column, y) / np.log(2) for column in X.T]
    assert np.allclose(information_gain(sparse.csr_array(X * 3), y), expected)


def test_top_terms_come_best_first_and_ties_go_to_the_left():
    columns = np.column_stack([np.zeros(len(y)), 1 - y, X[:, 0], y])
    assert top_terms(columns, y, 3).tolist() == [1, 3, 2]
    assert top_terms(columns, y, 9).tolist() == [1, 3, 2, 0]


def test_the_ngram_svm_learns_only_what_its_offset_gets_wrong():
    cells, is_spam = sparse.csr_array(np.eye(5, dtype=bool)), [True, False, True, False, True]
    offset = np.array([9.0, -2.0, 2.0, 3.0, -3.0])
    svm = NgramSVM(C=1000, fit_intercept=False).fit(cells, is_spam, [0, 1, 1, 1, 1], offset)
    assert svm.decision_function(cells) == pytest.approx([0, 0, 0, -4, 4], abs=0.05)


def test_by_least_squares_the_ngram_svm_also_takes_back_what_its_offset_overdoes():
    cells, is_spam = sparse.csr_array(np.eye(4, dtype=bool)), [False, True, False, True]
    svm = NgramSVM(C=1000, fit_intercept=False, least_squares=True)
    svm.fit(cells, is_spam, offset=np.array([-2.0, 2.0, 3.0, -3.0]))
    assert svm.decision_function(cells) == pytest.approx([1, -1, -4, 4], abs=0.05)
