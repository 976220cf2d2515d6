"""Rocchio's method: a prototype for each class, and the nearer one wins."""

from sklearn.preprocessing import normalize

from ubefilter.learners.base import Flags, Floats, LinearLearner, Matrix, by_class


class Rocchio(LinearLearner):
    """For tf.idf rows of unit length. The decision is the cosine to spam less that to ham.

    A prototype is `beta` times the mean of its class less `gamma` times the mean of the other.
    """

    def __init__(self, beta: float = 4.0, gamma: float = 1.0) -> None:
        self.beta = beta
        self.gamma = gamma

    def _hyperplane(self, X: Matrix, spam: Flags, weights: Floats) -> tuple[Floats, float]:
        means = normalize(by_class(spam, weights), norm="l1") @ X
        prototypes = normalize(self.beta * means - self.gamma * means[::-1])
        return prototypes[1] - prototypes[0], 0.0
