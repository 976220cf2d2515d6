"""Leaving the supervisor's memory small and still, since each worker starts as a copy of it."""

import ctypes
import gc
from contextlib import suppress

# mallopt(3). Left alone, glibc keeps up to 64 MiB of freed memory in each of several heaps.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_SETTINGS = {_M_TRIM_THRESHOLD: 8 * 2**20, _M_MMAP_THRESHOLD: 4 * 2**20, _M_ARENA_MAX: 1}


def freeze_heap() -> None:
    """Call it once the last model is no longer referred to, and before forking."""
    gc.unfreeze()
    gc.collect()
    # A worker's collector would write to every object, and so copy the pages that it shares.
    gc.freeze()
    with suppress(AttributeError):  # only glibc has these
        libc = ctypes.CDLL(None)
        for setting in _SETTINGS.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
