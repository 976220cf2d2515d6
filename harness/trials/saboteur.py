"""The faults that strike a daemon while mail goes through it."""

import contextlib
import os
import random
import signal
import time
from collections import Counter

import psutil

from harness.private_server import wait_until
from harness.sink import STALL
from ubefilter.files import write_atomically


class Saboteur:
    def __init__(self, daemon, sink, model, seed):
        self.daemon, self.sink, self.model, self.chance = daemon, sink, model, random.Random(seed)

    def schedule(self, faults):
        """`faults` counts how often each method strikes."""
        names = list(Counter(faults).elements())
        self.chance.shuffle(names)
        return [getattr(self, name) for name in names]

    def reload(self):
        assert self.daemon.reload()

    def kill_workers(self):
        workers = self.daemon.workers()
        _kill(self.chance.sample(workers, min(len(workers), self.chance.randint(1, 2))))

    def kill_scorers(self):
        _kill(scoring_processes(self.daemon))

    def kill_downstream(self):
        self.sink.stop()
        time.sleep(self.chance.uniform(0.05, 0.3))  # the outage itself
        self.sink.start()

    def stall_downstream(self):
        self._script_downstream(STALL)

    def defer_downstream(self):
        self._script_downstream("451 4.3.0 not now")

    def corrupt_model(self):
        """Workers die while the file is bad, so their successors must do without it."""
        model = self.model.resolve()
        good = model.read_bytes()
        cut = self.chance.randrange(len(good) - 64)
        bad = self.chance.choice([good[:cut], good[:cut] + os.urandom(64) + good[cut + 64 :]])
        self.await_log("reload failed", lambda: model.write_bytes(bad))
        before = set(self.daemon.workers())
        _kill(before)
        wait_until(lambda: set(self.daemon.workers()) - before, "a new worker")
        self.await_log("reloaded: ", lambda: write_atomically(model, good))

    def await_log(self, text, act):
        count = self.daemon.log().count(text)
        act()
        self.daemon.wait_for_log(text, count + 1)

    def _script_downstream(self, reply):
        stage = self.chance.choice(["MAIL", "RCPT", "DATA", "END"])
        replies = iter([reply] * 3)
        self.sink.script = lambda now, _: next(replies, None) if now == stage else None


def scoring_processes(daemon):
    """Those of each worker's fork server. Their own children read attachments."""
    found = set()
    for worker in daemon.workers():
        with contextlib.suppress(psutil.NoSuchProcess):
            below = {each.pid: each.ppid() for each in psutil.Process(worker).children(True)}
            found |= {pid for pid, parent in below.items() if below.get(parent) == worker}
    return found


def _kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
