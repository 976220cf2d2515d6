"""One retraining at a time. The models' own lock stays free meanwhile, for a rollback."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ubefilter.errors import UbefilterError
from ubefilter.state.directory import make_state_dir, open_owned


@contextmanager
def quick_turn(state_dir: Path) -> Iterator[bool]:
    """False if another run is under way."""
    with _lock(state_dir / ".retrain.lock", wait=False) as is_ours:
        yield is_ours


@contextmanager
def full_turn(state_dir: Path) -> Iterator[None]:
    """Waits for a quick run, whose timer must never cost the site its full one."""
    with _lock(state_dir / ".retrain-full.lock", wait=False) as is_ours:
        if not is_ours:
            raise UbefilterError(
                f"another `ubefilter retrain` is already running for {state_dir}.\n"
                "Try again when it has finished."
            )
        with _lock(state_dir / ".retrain.lock", wait=True):
            yield


@contextmanager
def _lock(path: Path, wait: bool) -> Iterator[bool]:
    make_state_dir(path.parent)
    try:
        descriptor = open_owned(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise UbefilterError(
            f"cannot retrain in {path.parent}: {error.strerror}.\n"
            "Check the free space there, and run this as the service's user or as root."
        ) from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            is_ours = True
        except BlockingIOError:
            is_ours = False
        yield is_ours
    finally:
        os.close(descriptor)
