"""Results as Markdown, on standard output; progress, on standard error."""

import sys
from collections.abc import Iterable, Sequence


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (columns, *rows)]
    lines.insert(1, "|---" * len(columns) + "|")
    print(f"### {title}\n", *lines, sep="\n", end="\n\n", flush=True)


def remark(text: str) -> None:
    print(text, end="\n\n", flush=True)


def progress(text: str) -> None:
    print(f"{text}...", file=sys.stderr, flush=True)


def ratio(part: float, whole: float) -> str:
    return f"{part / whole:.2f}" if whole else "-"


def yes_no(holds: bool) -> str:
    return "yes" if holds else "**no**"
