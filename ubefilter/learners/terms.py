"""Term selection by information gain."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from ubefilter.learners.base import Floats, Indices, Matrix, presence, read_labels


def information_gain(X: Matrix, y: ArrayLike) -> Floats:
    """For each column, the bits that its presence (a value above zero) tells about the class."""
    _, spam = read_labels(y)
    cells = presence(X)
    in_spam = spam.repeat(np.diff(cells.indptr))
    hams = np.bincount(cells.indices[~in_spam], minlength=X.shape[1])
    spams = np.bincount(cells.indices[in_spam], minlength=X.shape[1])
    all_ham, all_spam = np.sum(~spam), np.sum(spam)
    remainder = _entropy(hams, spams) + _entropy(all_ham - hams, all_spam - spams)
    gain: Floats = (_entropy(all_ham, all_spam) - remainder) / (len(spam) * np.log(2))
    return gain.clip(min=0)


def top_terms(X: Matrix, y: ArrayLike, count: int) -> Indices:
    """The `count` columns of highest gain, best first; among equals, the leftmost first."""
    # Rounding keeps the last bit of a logarithm, which varies by platform, from breaking ties.
    return np.argsort(-information_gain(X, y).round(12), kind="stable")[:count]


def _entropy(hams: ArrayLike, spams: ArrayLike) -> Floats:
    """The entropy of the class in nats, times the number of messages."""
    return np.asarray(entr(hams) + entr(spams) - entr(np.add(hams, spams)))
