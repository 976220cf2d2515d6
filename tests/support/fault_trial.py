"""Numbered messages through a daemon while things break around it, and an audit of what arrived."""

import contextlib
import os
import queue
import random
import re
import signal
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.exim import Exim
from tests.support.mail import GTUBE, ham, spam
from tests.support.milter import filtered_server
from tests.support.private_server import wait_until
from tests.support.proxy import Proxy
from tests.support.sink import STALL, Sink
from tests.support.smtp import crlf, send
from tests.support.spamd import Spamd
from ubefilter.config.site import Config
from ubefilter.files import write_atomically
from ubefilter.model.file import load_model
from ubefilter.policy.judge import Judge

SENDERS = 8
RETRY_SECONDS = 0.1
GIVE_UP_SECONDS = 120

_ADDED = re.compile(rb"(?m)^(?:Received|X-Spam-\w+):.*\n(?:[ \t].*\n)*")
_IMPATIENT_POSTFIX = [
    f"smtp_{stage}_timeout = 1s" for stage in ("helo", "mail", "rcpt", "data_init", "data_done")
]


@dataclass(frozen=True)
class Audit:
    """The lists hold message numbers, and must all be empty."""

    accepted: int
    rejected_as_spam: int
    duplicates: int
    lost: list[int]
    damaged: list[int]
    unfiltered: list[int]
    wrongly_refused: list[int]

    @property
    def passed(self):
        return not (self.lost or self.damaged or self.unfiltered or self.wrongly_refused)


def numbered(number):
    """Mostly ham; some is large, so that faults also strike in the middle of the data."""
    message = GTUBE if number % 50 == 7 else spam(number) if number % 4 == 3 else ham(number)
    padding = b".the same line again\n" * (10_000 if number % 25 == 0 else 1)
    return message + padding + b"Number %d\n" % number


def audit(messages, answers, deliveries, is_rejected):
    """`answers` holds each message's final reply; a delivery's sender is NUMBER@..."""
    copies = [[] for _ in messages]
    for delivery in deliveries:
        copies[int(delivery.sender.partition("@")[0])].append(delivery.data)
    numbers = range(len(messages))
    accepted = {n for n in numbers if answers[n].startswith("250")}
    spam = {n for n in numbers if is_rejected(messages[n])}
    rejected = {n for n in spam if answers[n].startswith("550 5.7.1") and not copies[n]}
    expected = [_as_sent(crlf(message)) for message in messages]
    return Audit(
        accepted=len(accepted),
        rejected_as_spam=len(rejected),
        duplicates=sum(max(len(each) - 1, 0) for each in copies),
        lost=[n for n in sorted(accepted) if not copies[n]],
        damaged=[n for n in numbers if any(_as_sent(c) != expected[n] for c in copies[n])],
        unfiltered=[n for n in numbers if any(n in spam or not _scored(c) for c in copies[n])],
        wrongly_refused=[n for n in numbers if n not in accepted and n not in rejected],
    )


def _as_sent(message):
    header, blank, body = message.partition(b"\r\n\r\n")
    return _ADDED.sub(b"", header + blank) + body


def _scored(message):
    return re.search(rb"(?m)^X-Spam-Status: .* tests=(content|gtube)\b", message)


def run_trial(kind, model, count, faults, seed=0):
    """`faults` counts how often each method of `_Saboteur` strikes. Gives (audit, deferrals)."""
    schedule = list(Counter(faults).elements())
    random.Random(seed).shuffle(schedule)
    messages = [numbered(number) for number in range(count)]
    with tempfile.TemporaryDirectory() as folder:
        served = Path(folder) / "served.model"
        served.write_bytes(model.read_bytes())
        with _deployed(kind, served) as (port, daemon, sink, flush):
            saboteur = _Saboteur(daemon, sink, served, random.Random(seed))
            answers, deferrals = _send_all(port, messages, [getattr(saboteur, f) for f in schedule])
            flush()
    judge = Judge(load_model(model), Config())
    found = audit(messages, answers, sink.deliveries, lambda m: judge.judge(m).action == "reject")
    return found, deferrals


@contextlib.contextmanager
def _deployed(kind, model):
    workers = ("--workers", "2")
    if kind == "milter":
        with filtered_server("postfix", model, *workers, main=_IMPATIENT_POSTFIX) as running:
            postfix, daemon, sink = running
            yield postfix.port, daemon, sink, lambda: postfix.wait_until_empty(600)
    elif kind == "spamd":
        with (
            Sink() as sink,
            Spamd(model, *workers) as spamd,
            Exim(sink.port, spamd.port, "rspamd") as exim,
        ):
            yield exim.port, spamd, sink, exim.deliver_all
    else:
        config = "[proxy]\nforward_seconds = 1"
        with Sink() as sink, Proxy(model, sink.url, *workers, config=config) as proxy:
            yield proxy.port, proxy, sink, lambda: None


def _send_all(port, messages, strikes):
    """Mail is released in one batch for each strike, so that every strike meets traffic."""
    deferrals = queue.SimpleQueue()
    over = threading.Event()

    def insist(number):
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while time.monotonic() < deadline and not over.is_set():
            with contextlib.suppress(OSError):
                answer = send(port, messages[number], f"{number}@example.net")
                if not answer.startswith("4"):
                    return answer
            deferrals.put(number)
            time.sleep(RETRY_SECONDS)
        raise TimeoutError(f"message {number} was never answered")

    sent = []
    with ThreadPoolExecutor(SENDERS) as senders:
        try:
            for turn, strike in enumerate(strikes, 1):
                first, end = len(sent), len(messages) * turn // len(strikes)
                sent += [senders.submit(insist, number) for number in range(first, end)]
                sent[first + (end - first) // 5].result()
                strike()
            return [each.result() for each in sent], deferrals.qsize()
        finally:
            over.set()


def _children(pid):
    return [child.pid for child in psutil.Process(pid).children()]


class _Saboteur:
    def __init__(self, daemon, sink, model, chance):
        self.daemon, self.sink, self.model, self.chance = daemon, sink, model, chance

    def reload(self):
        assert self.daemon.reload()

    def kill_workers(self):
        workers = self.daemon.workers()
        self._kill(self.chance.sample(workers, min(len(workers), self.chance.randint(1, 2))))

    def kill_scorers(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            fork_servers = [each for pid in self.daemon.workers() for each in _children(pid)]
            self._kill([pid for server in fork_servers for pid in _children(server)])

    def kill_downstream(self):
        self.sink.stop()
        time.sleep(self.chance.uniform(0.05, 0.3))  # the outage itself
        self.sink.start()

    def stall_downstream(self):
        stage = self.chance.choice(["MAIL", "RCPT", "DATA", "END"])
        stalls = iter([STALL] * 3)
        self.sink.script = lambda now, _: next(stalls, None) if now == stage else None

    def corrupt_model(self):
        """Workers die while the file is bad, so their successors must do without it."""
        good = self.model.read_bytes()
        cut = self.chance.randrange(len(good) - 64)
        bad = self.chance.choice([good[:cut], good[:cut] + os.urandom(64) + good[cut + 64 :]])
        self._await_log("reload failed", lambda: self.model.write_bytes(bad))
        before = set(self.daemon.workers())
        self._kill(before)
        wait_until(lambda: set(self.daemon.workers()) - before, "a new worker")
        self._await_log("reloaded: ", lambda: write_atomically(self.model, good))

    def _kill(self, workers):
        for pid in workers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _await_log(self, text, act):
        count = self.daemon.log().count(text)
        act()
        self.daemon.wait_for_log(text, count + 1)
