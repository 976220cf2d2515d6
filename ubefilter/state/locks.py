"""File locks, which the kernel frees if their holder is killed.

A full run shuts quick runs out only while it promotes its model, so corrections do not wait for
it. The models' own lock stays free throughout, for a rollback.
"""

import fcntl
import math
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from ubefilter.errors import UbefilterError
from ubefilter.state.directory import make_state_dir, open_owned


@contextmanager
def locked(descriptor: int, patience: float = math.inf) -> Iterator[bool]:
    """Whether the lock on this open file was had within so many seconds. It closes the file."""
    try:
        yield _take(descriptor, patience)
    finally:
        # Closing would not do: a child that was forked meanwhile shares the lock.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _take(descriptor: int, patience: float) -> bool:
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if patience == math.inf else fcntl.LOCK_NB))
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.05)
        else:
            return True


def promotion_lock(state_dir: Path, wait: bool = False) -> AbstractContextManager[bool]:
    """To promote a model and note the outcome. False if another run has it."""
    return locked(_open(state_dir / ".retrain.lock"), math.inf if wait else 0)


def scan_lock(state_dir: Path, wait: bool = False) -> AbstractContextManager[bool]:
    """To read the mailboxes, which two runs must not do at once."""
    return locked(_open(state_dir / ".retrain-scan.lock"), math.inf if wait else 0)


@contextmanager
def full_run_lock(state_dir: Path) -> Iterator[None]:
    with locked(_open(state_dir / ".retrain-full.lock"), patience=0) as is_ours:
        if not is_ours:
            raise UbefilterError(
                f"another `ubefilter retrain` is already running for {state_dir}.\n"
                "Try again when it has finished."
            )
        yield


def _open(path: Path) -> int:
    make_state_dir(path.parent)
    try:
        return open_owned(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise UbefilterError(
            f"cannot retrain in {path.parent}: {error.strerror}.\n"
            "Check the free space there, and run this as the service's user or as root."
        ) from error
