"""What a person asks the store to do with one message."""

from dataclasses import dataclass
from enum import StrEnum


class Label(StrEnum):
    SPAM = "spam"
    HAM = "ham"
    FORGET = "forget"


@dataclass(frozen=True, slots=True)
class Change:
    label: Label
    raw: bytes
    when: float
