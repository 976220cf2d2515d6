"""The recipe of the Spambase experiment. training/spambase.toml explains each key."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict

from ubefilter.config.section import Section
from ubefilter.learners.genetic import Evolution
from ubefilter.learners.kernels import KernelName

PLAIN = "SVM"
"""The name of the baseline."""

_Weight = Annotated[float, Meta(ge=0, le=1000)]
_PAPER = Evolution()


class EvolutionSettings(Section, frozen=True):
    """`Evolution` as a table, which refuses misspelt keys."""

    population: Annotated[int, Meta(le=10_000)] = _PAPER.population
    generations: Annotated[int, Meta(le=10_000)] = _PAPER.generations
    selection: float = _PAPER.selection
    crossover: float = _PAPER.crossover
    mutation: float = _PAPER.mutation
    zero_bias: float = _PAPER.zero_bias

    def __post_init__(self) -> None:
        self.build()

    def build(self) -> Evolution:
        return Evolution(**asdict(self))


class Search(Section, frozen=True):
    name: str
    accuracy: _Weight = 1.0
    elimination: _Weight = 0.5
    margin: _Weight = 0.5


class SpambaseRecipe(Section, frozen=True):
    seeds: Annotated[tuple[Annotated[int, Meta(ge=0)], ...], Meta(min_length=1)] = (1,)
    train_ham: Annotated[int, Meta(ge=3)] = 2500
    train_spam: Annotated[int, Meta(ge=3)] = 1601
    kernel: KernelName = "poly"
    degree: Annotated[int, Meta(ge=1, le=5)] = 2
    C: Annotated[float, Meta(gt=0, le=1000)] = 2.3229
    bits: Annotated[int, Meta(ge=1, le=16)] = 4
    evolution: EvolutionSettings = EvolutionSettings()
    search: tuple[Search, ...] = (Search("GA-SVM"),)

    def __post_init__(self) -> None:
        names = [PLAIN, *(search.name for search in self.search)]
        if len(set(names)) < len(names):
            raise ValueError(f"give each [[search]] a name of its own, other than {PLAIN!r}")
