import mmap
import os
import signal
import time
from functools import partial

import psutil
import pytest

from harness.private_server import wait_until
from ubefilter.isolation import KEPT_GROWTH_BYTES, KEPT_SECONDS, MEMORY_BYTES, _disown, isolated

_held = []


@pytest.fixture(autouse=True)
def _no_process_is_left_from_other_tests():
    _disown()


def pid(keep=0, take=0):
    _held.append(mmap.mmap(-1, keep + 1))
    yield os.getpid()
    mmap.mmap(-1, take + 1).close()


def endless():
    yield os.getpid()
    sum(range(10**13))


def grow_old():
    later = time.monotonic() + KEPT_SECONDS
    time.monotonic = lambda: later
    yield os.getpid()


def reader(**sizes):
    outcome = isolated(partial(pid, **sizes), 10, reuse=True)
    assert outcome.failure is None
    return outcome.results[0]


def test_one_process_does_work_after_work_only_if_asked_to():
    assert reader() == reader() != os.getpid()
    assert len({reader(), *(isolated(pid, 10).results[0] for _ in range(2))}) == 3


def test_a_kept_process_is_stopped_like_a_new_one_and_the_next_work_gets_another():
    first = reader()
    assert isolated(endless, 0.05, reuse=True)[:2] == ([first], "it takes too much time or memory")
    assert reader() != first


def test_each_work_has_the_same_memory_whatever_earlier_work_left():
    reader(keep=KEPT_GROWTH_BYTES // 2)
    reader(take=MEMORY_BYTES * 9 // 10)
    assert "memory" in isolated(partial(pid, take=MEMORY_BYTES + 2**21), 10, reuse=True).failure


def test_a_process_that_has_grown_is_not_kept():
    assert not psutil.pid_exists(reader(keep=KEPT_GROWTH_BYTES * 2))


def test_a_process_whose_work_failed_is_not_kept():
    outcome = isolated(partial(pid, take=2 * MEMORY_BYTES), 10, reuse=True)
    assert outcome.failure
    assert not psutil.pid_exists(outcome.results[0])


def test_a_process_that_is_never_idle_is_not_kept_for_ever():
    first = reader()
    assert isolated(grow_old, 10, reuse=True).results == [first]
    assert not psutil.pid_exists(first)


def test_no_work_is_lost_to_a_process_that_ended_while_it_waited():
    os.kill(first := reader(), signal.SIGKILL)
    wait_until(lambda: psutil.Process(first).status() == "zombie", "its end")
    assert reader() != first


def test_a_fork_of_the_caller_does_not_share_its_process():
    first = reader()
    assert isolated(lambda: iter([reader()]), 10).results != [first]
    assert reader() == first
