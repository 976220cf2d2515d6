"""The count of what reading mail passed over, and why."""

from collections import Counter


class Tally:
    """Each reason is counted in full; only its first few sources are remembered."""

    EXAMPLES = 3

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = {}

    def note(self, reason: str, source: str) -> None:
        self.counts[reason] += 1
        if self.counts[reason] <= self.EXAMPLES:
            self._examples.setdefault(reason, []).append(source)

    def lines(self) -> list[str]:
        """One line for each reason, fit to print."""
        lines = []
        for reason, count in self.counts.items():
            examples = ", ".join(map(printable, self._examples[reason]))
            more = ", ..." if count > self.EXAMPLES else ""
            lines.append(f"{reason}: {count:,} ({examples}{more})")
        return lines


def printable(source: str) -> str:
    """Users name their own folders, so a name may hold control characters or stray bytes."""
    return source if source.isprintable() else ascii(source)
