"""The outcome of one check."""

import os
from dataclasses import dataclass
from enum import StrEnum

from ubefilter.errors import is_forbidden


class Level(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Finding:
    level: Level
    check: str
    text: str
    remedy: str = ""


@dataclass(frozen=True, slots=True)
class Check:
    """Makes the findings of one subject."""

    name: str

    def ok(self, text: str) -> Finding:
        return Finding(Level.OK, self.name, text)

    def skipped(self, text: str, remedy: str = "") -> Finding:
        return Finding(Level.SKIPPED, self.name, text, remedy)

    def warning(self, text: str, remedy: str = "") -> Finding:
        return Finding(Level.WARNING, self.name, text, remedy)

    def failed(self, text: str, remedy: str) -> Finding:
        return Finding(Level.FAILED, self.name, text, remedy)

    def error(self, error: Exception, remedy: str) -> Finding:
        """A failure from an error, whose later lines, if it has any, are its own way out."""
        text, _, own_remedy = str(error).partition("\n")
        if is_forbidden(error) and os.geteuid():
            return self.failed(text, "Run doctor as root.")
        return self.failed(text, own_remedy or remedy)
