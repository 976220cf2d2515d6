"""Why a classifier scored a message as it did."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

MAX_EVIDENCE = 12


@dataclass(frozen=True, slots=True)
class Evidence:
    place: str
    """`body`, `subject`, `hidden`, a header's name, and so on."""
    text: str
    weight: float | None = None
    """What it added to the score; None for a condition of a path or a rule."""
    present: bool = True

    @classmethod
    def of_term(cls, term: str, weight: float | None = None, present: bool = True) -> "Evidence":
        place, colon, text = term.partition(":")
        return cls(place, text, weight, present) if colon else cls("body", term, weight, present)


@dataclass(frozen=True, slots=True)
class Explanation:
    kind: Literal["weights", "path", "rule"]
    evidence: tuple[Evidence, ...]

    @classmethod
    def of_weights(cls, evidence: Iterable[Evidence]) -> "Explanation":
        weighed = [each for each in evidence if each.weight]
        weighed.sort(key=lambda each: -abs(each.weight or 0))
        return cls("weights", tuple(weighed[:MAX_EVIDENCE]))

    def scaled(self, factor: float) -> "Explanation":
        evidence = (
            each if each.weight is None else replace(each, weight=each.weight * factor)
            for each in self.evidence
        )
        return replace(self, evidence=tuple(evidence))
