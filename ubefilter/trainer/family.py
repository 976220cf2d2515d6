"""What the comparison asks of a family of learners."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from ubefilter.learners.base import Floats, Indices
from ubefilter.learners.ratios import ratio_code
from ubefilter.model.model import Anchor, Variant
from ubefilter.model.scorer import Scorer
from ubefilter.trainer.corpus import Vectors

METHOD_CODES = {"threshold": "TH", "weighting": "WE", "metacost": "MC"}
METHOD_NAMES = {"threshold": "Threshold", "weighting": "Weighting", "metacost": "MetaCost"}


@dataclass(frozen=True, slots=True)
class Fit:
    """One trained classifier. Its own decision is spam for a score above zero."""

    variants: tuple[Variant, ...]
    """More than one where their training came to the same thing."""
    scores: Floats
    """Of the rows that were asked for."""
    export: Callable[[], Scorer]
    anchor: Anchor | None = None
    """If it was fitted to a known scale. Any other is found from the training mail's scores."""


class Family(Protocol):
    @property
    def variants(self) -> list[Variant]: ...

    @property
    def is_graded(self) -> bool:
        """Whether scores vary smoothly, unlike those of a tree's few leaves."""
        ...

    def title(self, variant: Variant) -> str:
        """The learner's name in a sentence."""
        ...

    def fit(
        self, vectors: Vectors, train: Indices, scored: Indices, variants: Sequence[Variant]
    ) -> Iterator[Fit]:
        """Learn from the `train` rows alone, choice of terms included."""
        ...


def classifier_name(variant: Variant, cost_ratio: float) -> str:
    """Learner, method and ratio as in the paper: SVWE200, PAMCi040."""
    return f"{variant.learner}{METHOD_CODES[variant.method]}{ratio_code(cost_ratio)}"
