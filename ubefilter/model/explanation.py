"""Why a classifier scored a message as it did."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from ubefilter.features.traits.catalogue import NUMBERS, TRAITS
from ubefilter.model.reasons import Reason

MAX_EVIDENCE = 12
MAX_TOLD_TRAITS = 2
TELLING_POINTS = 0.3
"""A trait that added less is not named to the user."""

PARTS = ("sender", "headers", "links", "text")
CORRECTIONS, RULES = "corrections", "rules"

_PART_OF_PLACE = {
    **dict.fromkeys(("subject", "body", "hidden"), "text"),
    **dict.fromkeys(("from", "reply-to", "organization", "dkim-signature"), "sender"),
    **dict.fromkeys(("link", "links"), "links"),
}
_SENDER_TRAITS = ("sender-", "no-sender", "message-id-", "reply-to-", "signature-")
_REASONS = {
    "sender": "its sender's name and address are like those of earlier {}",
    "headers": "the way it was put together is like that of earlier {}",
    "links": "its links are like those in earlier {}",
    "text": "its wording is like that of earlier {}",
    CORRECTIONS: "it is like messages that users lately marked as {}",
    "standing": "mail from senders of its kind is nearly always {}",
    RULES: "it matches a rule of this site for {}",
}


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

    @property
    def part(self) -> str:
        """Which of PARTS it belongs to."""
        if self.place != "shape":
            return _PART_OF_PLACE.get(self.place, "headers")
        if self.text.startswith("link"):
            return "links"
        return "sender" if self.text.startswith(_SENDER_TRAITS) else "text"


@dataclass(frozen=True, slots=True)
class Explanation:
    """The baseline and the parts add up to the score."""

    kind: Literal["weights", "path", "rule"]
    evidence: tuple[Evidence, ...]
    """The weightiest pieces, or the conditions that decided."""
    parts: dict[str, float] = field(default_factory=dict)
    passage: str = ""
    """The stretch of the text that counted most, as it was read."""
    baseline: float = 0.0
    """The score before any part counts. A tree or a rule list has no parts."""
    sentence: str = ""
    """For the person who received the message."""
    traits: tuple[Evidence, ...] = ()
    """What stands out, the weightiest first. Each has its part as its place, and is a sentence."""

    @classmethod
    def of_weights(cls, evidence: Iterable[Evidence], passage: str = "") -> "Explanation":
        weighed = [each for each in evidence if each.weight]
        parts = dict.fromkeys(PARTS, 0.0)
        for each in weighed:
            parts[each.part] += each.weight or 0
        weighed.sort(key=lambda each: -abs(each.weight or 0))
        shown = [each for each in weighed if each.text][:MAX_EVIDENCE]
        return cls("weights", tuple(shown), parts, passage)

    def with_traits(self, reasons: Iterable[Reason]) -> "Explanation":
        parts, traits = dict(self.parts), []
        for each in reasons:
            part = TRAITS[NUMBERS[each.trait]].part
            parts[part] += each.points
            traits.append(Evidence(part, each.sentence, each.points))
        return replace(self, parts=parts, traits=tuple(traits))

    def scaled(self, factor: float) -> "Explanation":
        def scale(pieces: tuple[Evidence, ...]) -> tuple[Evidence, ...]:
            return tuple(
                each if each.weight is None else replace(each, weight=each.weight * factor)
                for each in pieces
            )

        parts = {name: total * factor for name, total in self.parts.items()}
        return replace(self, evidence=scale(self.evidence), parts=parts, traits=scale(self.traits))

    def completed(self, score: float, is_spam: bool, more: dict[str, float]) -> "Explanation":
        """With the parts that no scorer knows of, the baseline and the sentence."""
        parts = self.parts | {name: points for name, points in more.items() if points}
        sign = 1 if is_spam else -1
        telling = [each.text for each in self.traits if sign * (each.weight or 0) >= TELLING_POINTS]
        # Two phrases of one topic would make the same sentence twice.
        told = {text.partition(': "')[0]: text for text in reversed(telling)}.values()
        telling = [text for text in telling if text in told]
        sentence = " ".join([self._sentence(parts, is_spam), *telling[:MAX_TOLD_TRAITS]])
        return replace(self, parts=parts, baseline=score - sum(parts.values()), sentence=sentence)

    def _sentence(self, parts: dict[str, float], is_spam: bool) -> str:
        sign, kind = (1, "spam") if is_spam else (-1, "good mail")
        start = f"This message was taken for {kind}"
        main = max(parts, key=lambda name: sign * parts[name], default=None)
        if main is not None and sign * parts[main] > 0:
            return f"{start} mainly because {_REASONS[main].format(kind)}."
        if self.kind != "weights":
            return f"{start} because of a few words that it has or lacks."
        other = "good mail" if is_spam else "spam"
        return f"{start} because too little in it is like earlier {other}."
