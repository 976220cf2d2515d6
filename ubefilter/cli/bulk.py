"""Spreading many messages over the cores. Forked processes inherit the loaded model."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from ubefilter.batches import in_batches
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.storage import StoredMessage
from ubefilter.parent_death import die_with_parent

T = TypeVar("T")
Batch = list[tuple[str, bytes]]

BATCH_MESSAGES = 48
BATCH_BYTES = 1024 * 1024
MAX_DEFAULT_JOBS = 8
"""One process reads the mail, and it can't feed more."""

_work: Callable[[str, bytes], Any]


def map_messages(
    work: Callable[[str, bytes], T],
    messages: Iterator[StoredMessage],
    jobs: int | None,
    prepare: Callable[[], None],
) -> Iterator[T]:
    """`work(source, raw)` for each message, in order, with few messages in memory at once.

    If there are many, `prepare` is called first.
    """
    jobs = jobs or min(len(os.sched_getaffinity(0)), MAX_DEFAULT_JOBS)
    batches = (
        [(message.source, message.raw) for message in batch]
        for batch in in_batches(messages, BATCH_BYTES, BATCH_MESSAGES)
    )
    first = list(islice(batches, 3))
    if is_many := len(first) == 3:
        prepare()
    if jobs == 1 or not is_many:
        return (work(*message) for batch in chain(first, batches) for message in batch)
    return _in_processes(work, chain(first, batches), jobs)


def _in_processes(
    work: Callable[[str, bytes], T], batches: Iterator[Batch], jobs: int
) -> Iterator[T]:
    # Imported here, as a single message should not wait for them.
    from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
    from multiprocessing import get_context

    pending: deque[Future[list[T]]] = deque()
    try:
        with ProcessPoolExecutor(jobs, get_context("fork"), _start, (work,)) as pool:
            for batch in batches:
                pending.append(pool.submit(_run, batch))
                if len(pending) > 3 * jobs:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
    except BrokenExecutor as error:
        raise UbefilterError("a process was killed while scoring. Try --jobs 1.") from error


def _start(work: Callable[[str, bytes], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A worker would otherwise wait for ever on a parent that was killed.
    die_with_parent()


def _run(batch: Batch) -> list[Any]:
    return [_work(*message) for message in batch]
