"""Work in a process of its own, within a bound on CPU time and memory.

A PDF can keep PDFium busy for hours, and a rule RE2 for minutes, and nothing interrupts a call into
C. The fork also keeps a crash from the caller, and PDFium, which is not thread-safe, from threads.
"""

import atexit
import gc
import os
import pickle
import resource
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Generic, NamedTuple, NoReturn, TypeVar

MEMORY_BYTES = 32 * 1024 * 1024
"""On top of what the process has when the work starts."""
WALL_SECONDS = 10
"""A fork of a process with threads can inherit a lock that nobody will release."""
KEPT_SECONDS = 60
"""However busy it is, since a fork holds on to the message that its parent had at the time."""
KEPT_GROWTH_BYTES = 12 * 1024 * 1024

T = TypeVar("T")

_STARTED, _RESULT, _ENDED = range(3)


class Outcome(NamedTuple, Generic[T]):
    results: list[T]
    failure: str | None
    """Why there were no more results, unless the work came to its end."""
    seconds: float


def isolated(work: Callable[[], Iterator[T]], seconds: float, reuse: bool = False) -> Outcome[T]:
    """Whatever `work` yields within that much CPU time. Import beforehand, to do so only once.

    A fork costs more than reading most files. With `reuse`, `work` may be pickled for a process
    that is left from earlier work.
    """
    child = _kept_child(work, seconds) if reuse else None
    return (child or _Child(work, seconds, reuse)).outcome(seconds)


def stop_after(seconds: float) -> None:
    """For `work` to call: that much CPU time is left to it from now on."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


class _Child:
    def __init__(self, work: Callable[[], Iterator[Any]], seconds: float, may_stay: bool) -> None:
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(True)
        self._reader = self._channel.makefile("rb")
        self._used = 0.0
        with theirs:
            try:
                self._pid = os.fork()
            except OSError:
                self.close()
                raise
            if not self._pid:
                _serve(work, seconds, theirs, may_stay)

    def takes(self, job: bytes) -> bool:
        """False if it has ended meanwhile."""
        try:
            self._channel.sendall(job, socket.MSG_NOSIGNAL)
            # What it took to get ready, such as an import, is not this work's time.
            self._used = pickle.load(self._reader)[1]
        except (EOFError, ConnectionError):
            self._wait()
            return False
        return True

    def outcome(self, seconds: float) -> Outcome[Any]:
        results, before = [], self._used
        try:
            while (answer := pickle.load(self._reader))[0] == _RESULT:
                results.append(answer[1])
            failure, self._used, stays = answer[1]
        except (EOFError, pickle.UnpicklingError):
            failure, stays = "it takes too much time or memory", False
            self._used += seconds
        if not stays:
            self._wait()
        outcome = Outcome(results, failure, self._used - before)
        if stays:
            _kept.append(self)
        return outcome

    def close(self) -> None:
        self._reader.close()
        self._channel.close()

    def _wait(self) -> None:
        self.close()
        with suppress(ChildProcessError):  # The caller may ignore SIGCHLD.
            usage = os.wait4(self._pid, 0)[2]
            self._used = usage.ru_utime + usage.ru_stime


_kept: list[_Child] = []


def _kept_child(work: Callable[[], Iterator[Any]], seconds: float) -> _Child | None:
    """One that has started on the work."""
    with suppress(IndexError):  # Threads share the list.
        while not (child := _kept.pop()).takes(pickle.dumps((work, seconds))):
            pass
        return child
    return None


def _disown() -> None:
    while _kept:
        _kept.pop().close()


os.register_at_fork(after_in_child=_disown)
atexit.register(_disown)


def _serve(
    work: Callable[[], Iterator[Any]], seconds: float, channel: socket.socket, may_stay: bool
) -> NoReturn:
    try:
        _detach(keep=channel.fileno())
        channel.setblocking(True)
        reader, writer = channel.makefile("rb"), channel.makefile("wb")
        most, end = _size() + KEPT_GROWTH_BYTES, time.monotonic() + KEPT_SECONDS
        while True:
            failure = _run(work, seconds, writer)
            del work
            left = int(end - time.monotonic())
            # A library that has failed, above all for want of memory, may be left in any state.
            stays = may_stay and not failure and left > 0 and _size() <= most
            _send(writer, _ENDED, (failure, time.process_time(), stays))
            if not stays:
                break
            _return_free_memory()
            signal.alarm(left)
            work, seconds = pickle.load(reader)
            signal.alarm(0)
            _send(writer, _STARTED, time.process_time())
    finally:
        os._exit(0)


def _detach(keep: int) -> None:
    gc.freeze()  # A collection would copy all of the caller's memory.
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    # The caller's sockets and locks must not outlast it here, nor a library write to its log.
    os.closerange(0, keep)
    os.closerange(keep + 1, 1 + max(int(each.name) for each in Path("/proc/self/fd").iterdir()))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _run(work: Callable[[], Iterator[Any]], seconds: float, writer: BinaryIO) -> str | None:
    """Sends the results, and returns why they ended early."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    try:
        stop_after(seconds)
        signal.alarm(WALL_SECONDS + int(seconds))
        with suppress(ValueError):  # The caller's own limit is lower.
            resource.setrlimit(resource.RLIMIT_AS, (_size() + MEMORY_BYTES, limits[1]))
        for result in work():
            _send(writer, _RESULT, result)
    except MemoryError:
        return "it takes too much memory"
    except Exception as error:
        return str(error) or type(error).__name__
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
        stop_after(0)
    return None


def _send(writer: BinaryIO, kind: int, value: object) -> None:
    pickle.dump((kind, value), writer)
    writer.flush()


def _return_free_memory() -> None:
    import ctypes

    with suppress(AttributeError):  # only glibc has it
        ctypes.pythonapi.malloc_trim(0)


def _size() -> int:
    return int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()
