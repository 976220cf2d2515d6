"""Running the trainer's tasks in parallel, with a progress bar."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import Parallel, delayed

from ubefilter.parent_death import die_with_parent
from ubefilter.progress import progress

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
            return
        if not sys.stderr.isatty():
            print(f"{title}...", file=sys.stderr, flush=True)
        with progress(title, "batches" if total is None else "tasks") as report:
            report(0, total)
            for done, result in enumerate(results, 1):
                yield result
                report(done, total)

    def run(self, function: Callable[..., T], arguments: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        # For one task, a worker would only add its start and a copy of the arguments.
        is_alone = isinstance(arguments, Sized) and len(arguments) <= 1
        jobs = 1 if is_alone else self.jobs or -1
        parallel = Parallel(
            jobs, return_as="generator", batch_size=1, initializer=_tie_to, initargs=(os.getpid(),)
        )
        results: Iterator[T] = parallel(delayed(function)(*each) for each in arguments)
        return results


def _tie_to(parent: int) -> None:
    """After `kill -9`, a worker would hold its memory while the next run needs it."""
    die_with_parent()
    if os.getppid() != parent:
        os._exit(1)
