"""The genetic search of Wang, Yu and Liu (2005), over strings of bits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed

from ubefilter.learners.base import Flags, Floats


@dataclass(frozen=True, slots=True)
class Evolution:
    """How the search runs. The defaults are the paper's."""

    population: int = 40
    generations: int = 100
    selection: float = 0.5
    """The fittest share of the population, from which parents are drawn."""
    crossover: float = 0.4
    """The chance that a pair of parents swap tails."""
    mutation: float = 0.04
    """The chance that a bit flips."""
    zero_bias: float = 0.06
    """The chance that a gene is set to zero."""

    def __post_init__(self) -> None:
        if self.population < 2 or self.generations < 0:
            raise ValueError("population must be at least 2, and generations at least 0")
        for name in ("selection", "crossover", "mutation", "zero_bias"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} must be from 0 to 1")


@dataclass(frozen=True, slots=True)
class Genome:
    """A string is `genes` runs of `gene_bits`, and then a tail that zero-bias leaves alone."""

    genes: int
    gene_bits: int
    tail_bits: int

    @property
    def length(self) -> int:
        return self.genes * self.gene_bits + self.tail_bits

    def decode(self, string: Flags) -> tuple[Floats, float]:
        """The genes and the tail, each as a number from 0 to 1."""
        split = self.genes * self.gene_bits
        genes = _fraction(string[:split].reshape(self.genes, self.gene_bits))
        return genes, float(_fraction(string[split:]))


def evolve(
    fitness: Callable[[Flags], float],
    genome: Genome,
    evolution: Evolution,
    random: np.random.Generator,
    n_jobs: int | None = None,
) -> Flags:
    """The fittest string found. No string is evaluated twice, and `n_jobs` changes nothing."""
    known: dict[bytes, float] = {}
    # libsvm and BLAS release the GIL, so threads run in parallel without copying the data.
    with Parallel(n_jobs, require="sharedmem") as parallel:

        def fittest(strings: Flags) -> Flags:
            new = {key: string for string in strings if (key := string.tobytes()) not in known}
            known.update(zip(new, parallel(map(delayed(fitness), new.values())), strict=True))
            order = np.argsort([-known[string.tobytes()] for string in strings], kind="stable")
            return strings[order[: evolution.population]]

        ranked = fittest(random.random((evolution.population, genome.length)) < 0.5)
        for _ in range(evolution.generations):
            # Selection is cross-generational: parents compete with their offspring.
            ranked = fittest(np.concatenate([ranked, breed(ranked, genome, evolution, random)]))
    return np.asarray(ranked[0])


def breed(
    ranked: Flags, genome: Genome, evolution: Evolution, random: np.random.Generator
) -> Flags:
    """As many offspring as there are strings, which come fittest first."""
    size, pairs = len(ranked), (len(ranked) + 1) // 2
    parents = ranked[random.integers(max(1, round(evolution.selection * size)), size=(2, pairs))]
    cuts = random.integers(1, genome.length, size=(pairs, 1))
    swapped = (np.arange(genome.length) >= cuts) & (random.random((pairs, 1)) < evolution.crossover)
    offspring = np.where(swapped, parents[::-1], parents).reshape(-1, genome.length)[:size]
    offspring ^= random.random(offspring.shape) < evolution.mutation
    kept = random.random((size, genome.genes)) >= evolution.zero_bias
    offspring[:, : genome.genes * genome.gene_bits] &= kept.repeat(genome.gene_bits, axis=1)
    return offspring


def _fraction(bits: Flags) -> Floats:
    places = 2.0 ** np.arange(bits.shape[-1])[::-1]
    return np.asarray(bits @ places / places.sum())
