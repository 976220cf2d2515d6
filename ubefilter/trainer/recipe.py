"""A recipe: which candidates to compare, on which features, and how to validate them."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from ubefilter.config.costs import Costs
from ubefilter.config.section import Section, read_toml
from ubefilter.features.formats import NEWEST
from ubefilter.features.settings import FeatureSettings
from ubefilter.learners.ngram_svm import Scaling
from ubefilter.learners.ratios import COST_RATIOS

Family = Literal["ngram", "c45", "naive-bayes", "part", "svm", "rocchio", "ga-svm"]
Method = Literal["threshold", "weighting", "metacost"]
Positive = Annotated[float, Meta(ge=1e-6, le=1e6)]
Share = Annotated[float, Meta(ge=0, le=100)]
Scalings = Annotated[tuple[Scaling, ...], Meta(min_length=1, max_length=2)]
PAPER_CODES = ("C45", "NB", "PA", "SV", "RO", "GA")


class Validation(Section, frozen=True):
    scheme: Literal["forward", "sites"] = "forward"
    """`forward` trains on the past only. `sites` holds out one site at a time, where a site
    is the folder above each --ham and --spam path."""
    folds: Annotated[int, Meta(ge=2, le=20)] = 5
    warm_up: Annotated[float, Meta(ge=0.05, le=0.9)] = 0.3
    """The oldest share of the mail, which is only ever trained on."""


class Blend(Section, frozen=True):
    """One n-gram candidate: how much each view of the message counts."""

    code: Annotated[str, Meta(pattern="^[A-Z][A-Z0-9]{1,7}$")]
    title: str = "an n-gram model"
    grams: Share = 0
    words: Share = 0
    opening: Share = 0
    headers: Share = 0
    form: Share = 0
    hidden: Share = 0
    subject: Share = 0
    links: Share = 0
    general: Share | None = None
    """Ignored. Earlier releases' recipes and models have it."""

    def __post_init__(self) -> None:
        if not any(self.shares):
            raise ValueError("a blend needs at least one view with a share above 0")

    @property
    def shares(self) -> tuple[float, ...]:
        return tuple(getattr(self, view.name) for view in NEWEST.views)


class Ngram(Section, frozen=True):
    c: Positive = 10.0
    """The SVM's penalty for a training error."""
    smoothing: Positive = 0.25
    floor: Annotated[float, Meta(ge=0, le=10)] = 0.0
    """Makes a message with less than this share of the usual text count for less."""
    disagreement: Share = 0.0
    """By how much the header and the body may disagree before the guard counts it."""
    handicap: Share | None = None
    max_slots: int | None = None
    """These two are ignored. Earlier releases' recipes and models have them."""
    trait_penalty: Positive = 5.0
    """How firmly the traits' weights are held to the starter's."""
    starter_words: Share = 0.45
    wording_traits: Share = 0.05
    """Each view of the body starts from so much of the starter's vote and of these log odds."""
    header_traits: Share = 0.1
    """Each view of the header starts from so much of these log odds."""
    link_traits: Share = 0.3
    """What these log odds count for, where the sum of the views counts 1."""
    link_excuse: Annotated[float, Meta(ge=0, le=1)] = 0.5
    """Anyone can link to good sites, so links that speak for a message count only this much."""
    scalings: Scalings = ("log-count-ratio",)
    """Each view has one SVM for each."""
    blends: tuple[Blend, ...] = (
        Blend(
            "NG",
            "the n-gram model",
            grams=1,
            words=1.3,
            opening=0.6,
            links=0.2,
            subject=0.3,
            headers=0.8,
            form=2,
            hidden=0.25,
        ),
    )

    def __post_init__(self) -> None:
        codes = [*PAPER_CODES, *(blend.code for blend in self.blends)]
        if len(set(codes)) < len(codes) or not 0 < len(self.blends) <= 20:
            raise ValueError(
                f"give 1 to 20 blends, each with its own code, none of {', '.join(PAPER_CODES)}"
            )


class GaSvm(Section, frozen=True):
    terms: Annotated[int, Meta(ge=1, le=1000)] = 48
    kernel: Literal["poly", "rbf", "sigmoid"] = "poly"
    population: Annotated[int, Meta(ge=4, le=1000)] = 40
    generations: Annotated[int, Meta(ge=1, le=10_000)] = 100
    elimination: Annotated[float, Meta(ge=0, le=10)] = 0.5
    """What dropping every feature would add to the fitness; accuracy adds up to 1."""
    max_messages: Annotated[int, Meta(ge=100, le=10_000)] = 4000
    """A kernel machine's cost is quadratic, so it trains on an even sample of this size."""


class Recipe(Section, frozen=True):
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    families: tuple[Family, ...] = ("ngram", "c45", "naive-bayes", "part", "svm", "rocchio")
    methods: tuple[Method, ...] = ("threshold", "weighting", "metacost")
    """For C4.5, naive Bayes, PART and the SVM. The others use Threshold alone."""
    cost_ratios: tuple[Positive, ...] = COST_RATIOS
    terms: Annotated[int, Meta(ge=1, le=100_000)] = 500
    """How many terms, by information gain, the papers' learners get."""
    starter: bool = False
    """Marks a model made for strangers' mail, which never rejects."""
    costs: Costs = Costs()
    features: FeatureSettings = FeatureSettings()
    validation: Validation = Validation()
    ngram: Ngram = Ngram()
    ga_svm: GaSvm = GaSvm()

    def __post_init__(self) -> None:
        for key in ("families", "methods", "cost_ratios"):
            values = getattr(self, key)
            if not 0 < len(set(values)) == len(values) <= 200:
                raise ValueError(f"{key} needs 1 to 200 entries, each given once")


def load_recipe(path: Path | None) -> Recipe:
    if path is None:
        return Recipe()
    recipe = read_toml(path, Recipe)
    ngram = recipe.ngram
    given = [("handicap", ngram.handicap), ("max_slots", ngram.max_slots)]
    given += [("general", blend.general) for blend in ngram.blends]
    if ignored := dict.fromkeys(key for key, value in given if value is not None):
        print(
            f"note: {path}: model format 3 has no use for {' or '.join(ignored)}. "
            "See training/default.toml for today's keys.",
            file=sys.stderr,
        )
    return recipe
