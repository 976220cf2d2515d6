"""Showing how far a long step has come: a bar on a terminal, and occasional lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

LOG_SECONDS = 15

Report = Callable[[int, int | None], None]
"""Is told how many are done, and of how many if that is known."""


@contextmanager
def progress(title: str, unit: str) -> Iterator[Report]:
    """A step that never reports shows nothing."""
    with ExitStack() as stack:
        is_terminal, last_line = sys.stderr.isatty(), time.monotonic()

        @cache
        def bar() -> Callable[[str, int, int | None], None]:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TimeElapsedColumn

            columns = ("{task.description}", BarColumn(), TimeElapsedColumn())
            shown = Progress(*columns, console=Console(stderr=True), transient=True)
            task = stack.enter_context(shown).add_task(title, total=None)
            return lambda text, done, total: shown.update(
                task, description=text, completed=done, total=total, refresh=True
            )

        def report(done: int, total: int | None) -> None:
            nonlocal last_line
            count = f"{done:,} {unit} so far" if total is None else f"{done:,} of {total:,} {unit}"
            if is_terminal:
                bar()(f"{title}: {count}", done, total)
            elif time.monotonic() - last_line >= LOG_SECONDS:
                last_line = time.monotonic()
                print(f"{title}: {count}", file=sys.stderr, flush=True)

        yield report
