"""File locks, which the kernel frees if their holder is killed.

Only one retraining runs at a time. The models' own lock stays free meanwhile, for a rollback.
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


def quick_turn(state_dir: Path) -> AbstractContextManager[bool]:
    """False if another run is under way."""
    return locked(_open(state_dir / ".retrain.lock"), patience=0)


@contextmanager
def full_turn(state_dir: Path) -> Iterator[None]:
    """Waits for a quick run, whose timer must never cost the site its full one."""
    with locked(_open(state_dir / ".retrain-full.lock"), patience=0) as is_ours:
        if not is_ours:
            raise UbefilterError(
                f"another `ubefilter retrain` is already running for {state_dir}.\n"
                "Try again when it has finished."
            )
        with locked(_open(state_dir / ".retrain.lock")):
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
