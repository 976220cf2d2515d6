"""Running the trainer's tasks in parallel, with a progress bar."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import Parallel, delayed
from rich.console import Console
from rich.progress import track

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Workers:
    jobs: int | None = None
    """Processes on this machine; None for one a core."""
    quiet: bool = False

    def map(
        self,
        title: str,
        function: Callable[..., T],
        arguments: Iterable[tuple[Any, ...]],
        total: int | None = None,
    ) -> Iterator[T]:
        """The results in the order of the arguments, which are read only as they are needed."""
        results = self.run(function, arguments)
        if self.quiet:
            yield from results
        elif sys.stderr.isatty():
            yield from track(results, title, total, console=Console(stderr=True), transient=True)
        else:
            print(f"{title}...", file=sys.stderr, flush=True)
            yield from results

    def run(self, function: Callable[..., T], arguments: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        parallel = Parallel(n_jobs=self.jobs or -1, return_as="generator", batch_size=1)
        results: Iterator[T] = parallel(delayed(function)(*each) for each in arguments)
        return results
