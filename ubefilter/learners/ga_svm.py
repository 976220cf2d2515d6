"""GA-SVM (Wang, Yu and Liu, 2005): an SVM whose scaling factors and C are evolved."""

from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from ubefilter.learners.base import Flags, Floats, Indices
from ubefilter.learners.genetic import Evolution, Genome, evolve
from ubefilter.learners.kernels import Kernel, KernelName, KernelSVM

C_BITS = 6
C_SPAN = 4.0
"""C is searched from this many times below the given one to as many times above."""
MAX_SEARCH_ROWS = 6000
"""The kernel matrix grows with the square of the rows, so the search samples a larger set."""
_SEARCH_TOLERANCE = 0.1


@dataclass(frozen=True, slots=True)
class FitnessWeights:
    """What each term of the fitness counts. The defaults are the paper's."""

    accuracy: float = 1.0
    elimination: float = 0.5
    """For the share of features whose scaling factor is zero."""
    margin: float = 0.5


_PAPER_EVOLUTION, _PAPER_WEIGHTS = Evolution(), FitnessWeights()


class GASVM(KernelSVM):
    """The search trains on a third of the rows given to `fit` and validates on the others.

    The final SVM is trained on all of them. `bits` is the size of one scaling factor.
    """

    def __init__(
        self,
        kernel: KernelName = "poly",
        *,
        degree: int = 2,
        gamma: float | None = None,
        coef0: float = 1.0,
        C: float = 2.3229,
        evolution: Evolution = _PAPER_EVOLUTION,
        fitness: FitnessWeights = _PAPER_WEIGHTS,
        bits: int = 4,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(kernel, degree=degree, gamma=gamma, coef0=coef0, C=C)
        self.evolution = evolution
        self.fitness = fitness
        self.bits = bits
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _tune(self, Z: Floats, spam: Flags, weights: Floats) -> tuple[Floats, float]:
        if self.bits < 1:
            raise ValueError(f"bits is {self.bits}; it must be at least 1.")
        random = np.random.default_rng(self.random_state)
        train, validation = _split(spam, random)
        if spam.all() or not spam.any() or not len(validation):
            return super()._tune(Z, spam, weights)
        fitness = FitnessFunction(self._kernel(), self.fitness, Z, spam, weights, train, validation)
        genome = Genome(Z.shape[1], self.bits, C_BITS)

        def decode(string: Flags) -> tuple[Floats, float]:
            scaling, position = genome.decode(string)
            return scaling, self.C * C_SPAN ** (2 * position - 1)

        with threadpool_limits(1):
            best = evolve(
                lambda string: fitness(*decode(string)),
                genome,
                self.evolution,
                random,
                self.n_jobs,
            )
        return decode(best)


@dataclass(frozen=True, slots=True)
class FitnessFunction:
    """The data on which the search judges a candidate."""

    kernel: Kernel
    terms: FitnessWeights
    Z: Floats
    spam: Flags
    weights: Floats
    train: Indices
    validation: Indices

    def __call__(self, scaling: Floats, C: float) -> float:
        if not scaling.any():
            # With no features there is no classifier, however well elimination is rewarded.
            return -np.inf
        rows = self.Z[self.train]
        # One matrix product is several times quicker than libsvm's own kernel evaluations.
        gram = self.kernel.matrix(rows, rows, scaling)
        with config_context(assume_finite=True):
            solver = SVC(C=C, kernel="precomputed", tol=_SEARCH_TOLERANCE)
            solver.fit(gram, self.spam[self.train], sample_weight=self.weights[self.train])
        dual = solver.dual_coef_[0]
        similarity = self.kernel.matrix(self.Z[self.validation], rows[solver.support_], scaling)
        right = (similarity @ dual + solver.intercept_[0] > 0) == self.spam[self.validation]
        accuracy = np.average(right, weights=self.weights[self.validation])
        # The multipliers sum to |w|² + C × slack. So this is 1/|w| on separable data, and it
        # doesn't reward a plane that widens its margin by giving up on the messages.
        margin = 1 / np.sqrt(max(np.abs(dual).sum(), 1))
        return float(
            self.terms.accuracy * accuracy
            + self.terms.elimination * np.mean(scaling == 0)
            + self.terms.margin * margin
        )


def _split(spam: Flags, random: np.random.Generator) -> tuple[Indices, Indices]:
    """A third of each class to train on, and the rest to validate on."""
    share = min(1.0, MAX_SEARCH_ROWS / len(spam))
    train, validation = [], []
    for members in (np.flatnonzero(~spam), np.flatnonzero(spam)):
        drawn = random.permutation(members)[: int(np.ceil(share * len(members)))]
        third = -(-len(drawn) // 3)
        train.append(drawn[:third])
        validation.append(drawn[third:])
    return np.concatenate(train), np.concatenate(validation)
