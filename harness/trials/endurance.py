"""The endurance trial of one daemon, in three stretches.

First every fault strikes. A new process hides a leak, so in the second stretch only those faults
go on that leave the workers alive. The third has none, since slow DNS replaces scoring processes.
"""

import contextlib
import itertools
import sqlite3
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import psutil

from harness.dns_server import FAILING, GARBLED, SILENT
from harness.private_server import wait_until
from harness.sink import Sink
from harness.trials.audit import Audit, Ledger
from harness.trials.front_ends import FRONT_ENDS
from harness.trials.saboteur import Saboteur, scoring_processes
from harness.trials.site_mail import FaultyDns, SiteMail
from harness.trials.traffic import send_all
from ubefilter.config.site import load_config
from ubefilter.history.database import sqlite_path
from ubefilter.history.recorder import FLUSH_SECONDS
from ubefilter.model.locate import ACTIVE
from ubefilter.servers.pool import RESPAWN_SECONDS
from ubefilter.state.versions import ModelVersions

REPLACING = ("promote", "reload", "kill_workers", "kill_scorers", "corrupt_model")
LASTING = ("silence_dns", "fail_dns", "garble_dns", "abandon")
DOWNSTREAM = ("kill_downstream", "stall_downstream", "defer_downstream")
ROUND_MESSAGES = 10_000
"""Each fault strikes once in so many messages of its stretch, and at least once."""
STEP_MESSAGES = 2000
SENDERS = 4
SESSION_MESSAGES = 10
MIN_MESSAGES = 300
PROCESSES = ("supervisor", "worker", "scoring process")
HISTORY_SECONDS = 60

_RECORDED = "SELECT address FROM addresses WHERE role = 't'"


@dataclass
class Result:
    audit: Audit | None = None
    strikes: Counter[str] = field(default_factory=Counter)
    seen: Counter[str] = field(default_factory=Counter)
    memory: dict[str, list[float]] = field(default_factory=lambda: {p: [] for p in PROCESSES})
    """The largest one's MiB after each step; all but the supervisor's from the second stretch."""
    failures: list[str] = field(default_factory=list)
    recorded: int = 0
    """Messages of the last two stretches that the history holds."""
    cpu_seconds: float = 0.0
    """Of the trial itself, while it sent."""


def run_trial(kind, models, messages, count, seed=0, report=lambda result: None):
    """`models` are promoted in turn, and the first stays. `report` gets the result so far."""
    with tempfile.TemporaryDirectory() as name, FaultyDns() as dns, Sink() as sink:
        file = Path(name, "ubefilter.toml")
        file.write_text(
            f'state_dir = "{name}/state"\n[costs]\nreject_cost_ratio = 20\n'
            f'[senders]\nverify = true\nresolver = "{dns.address}"\n'
        )
        config = load_config(file)
        versions = ModelVersions(config)
        ids = [versions.store_file(model, "for the trial") for model in models]
        versions.activate(ids[-1], "for the trial")
        mail = SiteMail(messages, models, config, dns, FRONT_ENDS[kind].tells_client)
        front_end = FRONT_ENDS[kind](mail, Ledger(mail, count))
        sink.record = front_end.ledger.delivered
        with front_end.running(file.read_text(), sink) as daemon:
            return _Trial(front_end, daemon, sink, dns, config, ids, seed, report).run(count)


class _Trial(Saboteur):
    def __init__(self, front_end, daemon, sink, dns, config, ids, seed, report):
        super().__init__(daemon, sink, config.state_dir / ACTIVE, seed)
        self.front_end, self.mail, self.ledger = front_end, front_end.mail, front_end.ledger
        self.dns, self.versions, self.report = dns, ModelVersions(config), report
        self.ids, self.promotions = ids, itertools.cycle(ids)
        self.result, self.lasting_workers = Result(seen=self.mail.seen), None
        self.questions_per_fault, self.history = 0, sqlite_path(config)

    def run(self, count):
        lasting = LASTING + DOWNSTREAM * self.front_end.has_downstream
        models, start = set(self.mail.models_in_use), time.process_time()
        first, second = count * 4 // 10, count * 7 // 10
        for _ in models:  # so that the first samples of memory have each of them
            self.promote()
            self._step(None)
        self._stretch(range(first), REPLACING + lasting)
        while self.versions.active() != self.ids[0]:
            self.promote()
        wait_until(self._settled, "the replaced workers to leave")
        self.lasting_workers, deferrals = set(self.daemon.workers()), self.ledger.deferrals
        self.mail.models_in_use = {self.versions.active()}
        self._stretch(range(first, second), lasting)
        self._stretch(range(second, count), ())
        self._step(None)
        result = self.result
        result.cpu_seconds = time.process_time() - start
        self._check_history(range(first, count))
        if set(self.daemon.workers()) != self.lasting_workers:
            result.failures.append("a worker ended that nothing had killed")
        if self.ledger.deferrals > deferrals and not self.front_end.has_downstream:
            result.failures.append("mail was deferred while every worker was alive")
        for each in {*models, "stranger", "DNS failed"} - set(result.seen):
            result.failures.append(f"the trial proves too little: no mail arrived with {each!r}")
        result.failures += result.audit.failures
        return result

    def promote(self):
        model = next(self.promotions)
        activate = partial(self.versions.activate, model, "for the trial")
        self.await_log(f"reloaded: model={model}", activate)

    def silence_dns(self):
        self._break_dns(SILENT)

    def fail_dns(self):
        self._break_dns(FAILING)

    def garble_dns(self):
        self._break_dns(GARBLED)

    def abandon(self):
        for number in range(8):
            with contextlib.suppress(OSError):
                self.front_end.abandon(self.daemon, number)

    def _break_dns(self, fault):
        questions = [fault] * self.questions_per_fault
        self.dns.faults = iter([*self.dns.faults, *questions])

    def _stretch(self, numbers, faults):
        self.questions_per_fault = min(max(len(numbers) // 100, 2), 2 * SENDERS)
        strikes = self.schedule(dict.fromkeys(faults, max(round(len(numbers) / ROUND_MESSAGES), 1)))
        strikes = strikes or [None] * max(len(numbers) // STEP_MESSAGES, 3)
        steps = [partial(self._step, strike) for strike in strikes]
        send_all(self._session, self.ledger, numbers, steps, SENDERS, SESSION_MESSAGES)

    @contextlib.contextmanager
    def _session(self):
        with self.front_end.session(self.daemon) as send:
            yield lambda number: self.mail.note_try(number) or send(number)

    def _check_history(self, numbers):
        """A killed worker loses its last rows, but those that stayed alive must lose none."""
        missing = set(map(self.mail.recipient, numbers))
        deadline = time.monotonic() + HISTORY_SECONDS
        while missing and time.monotonic() < deadline:
            time.sleep(FLUSH_SECONDS)
            with contextlib.closing(sqlite3.connect(self.history, HISTORY_SECONDS)) as history:
                missing.difference_update(row[0] for row in history.execute(_RECORDED))
        self.result.recorded = len(numbers) - len(missing)
        if missing:
            self.result.failures.append(f"the history lacks {len(missing):,}, as {min(missing)}")

    def _step(self, strike):
        result = self.result
        _, found, rest = self.daemon.take_log().partition("Traceback")
        if found:
            result.failures.append(f"the log has a {found}{rest[:1000]}")
        result.memory["supervisor"].append(_largest_mib([self.daemon.pid]))
        if self.lasting_workers:
            result.memory["worker"].append(_largest_mib(self.lasting_workers))
            result.memory["scoring process"].append(_largest_mib(scoring_processes(self.daemon)))
        if strike:
            strike()
            result.strikes[strike.__name__] += 1
        result.audit = self.ledger.audit()
        self.report(result)

    def _settled(self):
        """A killed worker may still be listed, and its successor be yet to come."""
        before = self.daemon.workers()
        time.sleep(RESPAWN_SECONDS)
        is_same = len(before) == 2 and self.daemon.workers() == before
        return is_same and all(map(_lives, before))


def _lives(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def _largest_mib(pids):
    sizes = [0]
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            sizes.append(psutil.Process(pid).memory_info().rss)
    return max(sizes) / 2**20
