import numpy as np
import pytest
from sklearn.svm import SVC

from ubefilter.learners.ga_svm import GASVM, FitnessFunction, FitnessWeights
from ubefilter.learners.genetic import Evolution, Genome, breed, evolve
from ubefilter.learners.kernels import Kernel

# Only the first two of eight features matter.
_random = np.random.default_rng(0)
y = np.arange(240) % 2
X = _random.poisson(2 + 8 * np.outer(y, np.arange(8) < 2)).astype(float)
BRIEF = Evolution(population=6, generations=2)
GENOME = Genome(genes=10, gene_bits=4, tail_bits=2)


@pytest.mark.parametrize("kernel", ["poly", "rbf", "sigmoid"])
def test_the_decision_follows_the_papers_kernel_with_the_learned_factors(kernel):
    svm = GASVM(kernel, degree=3, gamma=0.05, coef0=0.5, evolution=BRIEF).fit(X, y)
    z = (np.log1p(X) - svm.mean_) / svm.scale_

    def similarity(others):
        product = 0.05 * (z[:, None] * others) @ svm.scaling_
        distance = 0.05 * (z[:, None] - others) ** 2 @ svm.scaling_
        return {
            "poly": (0.5 + product) ** 3,
            "rbf": np.exp(-distance),
            "sigmoid": np.tanh(product + 0.5),
        }[kernel]

    decisions = svm.decision_function(X)
    assert np.allclose(
        similarity(svm.support_vectors_) @ svm.dual_coef_ + svm.intercept_, decisions
    )
    solved = SVC(kernel="precomputed", C=svm.C_).fit(similarity(z), y)
    assert np.allclose(solved.decision_function(similarity(z)), decisions, atol=0.01)


def test_the_search_eliminates_noise_and_keeps_signal():
    svm = GASVM(evolution=Evolution(20, 20), fitness=FitnessWeights(1, 0.2, 0)).fit(X, y)
    assert svm.scaling_[:2].any()
    assert np.count_nonzero(svm.scaling_[2:]) <= 1
    assert svm.score(X, y) > 0.9


def test_some_feature_stays_however_well_elimination_pays():
    svm = GASVM(evolution=Evolution(10, 10), fitness=FitnessWeights(0, 1, 0), bits=1)
    assert np.count_nonzero(svm.fit(X[:, :3], y).scaling_) == 1


def test_the_seed_decides_the_result_and_the_number_of_jobs_does_not():
    alone, shared, other = (
        GASVM(evolution=BRIEF, n_jobs=jobs, random_state=seed).fit(X, y).scaling_
        for jobs, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert np.array_equal(alone, shared)
    assert not np.array_equal(alone, other)


def test_negative_input_and_unknown_kernels_are_refused():
    with pytest.raises(ValueError, match="negative"):
        GASVM().fit(-X, y)
    with pytest.raises(ValueError, match="kernel"):
        GASVM("linear").fit(X, y)


def test_no_string_is_evaluated_twice_and_the_best_is_never_lost():
    seen = []

    def ones(string):
        seen.append(string.tobytes())
        return string.sum()

    best = evolve(ones, Genome(3, 2, 2), Evolution(10, 30), np.random.default_rng(0))
    assert len(seen) == len(set(seen))
    assert best.sum() == max(map(sum, seen)) == 8


def offspring(parents, **chances):
    still = {"selection": 1, "crossover": 0, "mutation": 0, "zero_bias": 0}
    return breed(parents, GENOME, Evolution(**still | chances), np.random.default_rng(0))


ONES = np.ones((1000, GENOME.length), dtype=bool)


def test_parents_come_from_the_fitter_half():
    assert offspring(np.concatenate([ONES, ~ONES]), selection=0.5).all()


def test_crossover_cuts_at_one_point():
    cuts = np.diff(offspring(np.concatenate([ONES, ~ONES]), crossover=0.4)).sum(axis=1)
    assert cuts.max() == 1
    # Half of the pairs are alike, so that their crossing leaves no trace.
    assert cuts.mean() == pytest.approx(0.2, abs=0.04)


def test_mutation_flips_single_bits():
    assert (~offspring(ONES, mutation=0.04)).mean() == pytest.approx(0.04, abs=0.005)


def test_zero_bias_clears_whole_factors_and_spares_the_tail():
    genes, tails = zip(*map(GENOME.decode, offspring(ONES, zero_bias=0.06)), strict=True)
    assert set(np.ravel(genes)) == {0, 1}
    assert np.mean(genes) == pytest.approx(0.94, abs=0.01)
    assert set(tails) == {1}


def margin_term(gap):
    """Of four messages on a line, with this gap between the classes."""
    points = np.array([[-gap], [-gap / 2], [gap / 2], [gap]])
    rows, linear = np.arange(4), Kernel("poly", degree=1, gamma=1.0, coef0=0.0)
    only_margin = FitnessWeights(accuracy=0, elimination=0, margin=1)
    fitness = FitnessFunction(linear, only_margin, points, rows >= 2, np.ones(4), rows, rows)
    return fitness(np.ones(1), 1000.0)


@pytest.mark.parametrize("gap", [0.2, 0.5, 1.0])
def test_the_fitness_rewards_the_distance_from_the_plane_to_the_nearest_message(gap):
    assert margin_term(gap) == pytest.approx(gap / 2, rel=0.05)
