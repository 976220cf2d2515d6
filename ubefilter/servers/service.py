"""What a front end does with each message: judge, count, log and record it, and edit its header."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from msgspec import Struct, convert, to_builtins
from msgspec.structs import astuple, replace

from ubefilter.budget import Causes
from ubefilter.history.recorder import Recorder
from ubefilter.history.rows import Facts, facts_of, header_facts, make_row, message_id, new_id
from ubefilter.message.mail import Envelope, Mail
from ubefilter.outbound.guard import Guard
from ubefilter.policy.evidence import Evidence
from ubefilter.policy.headers import HeaderEdits
from ubefilter.policy.judge import Judge
from ubefilter.policy.log import log_verdict
from ubefilter.policy.verdict import Action, Verdict
from ubefilter.servers.counters import Counters
from ubefilter.servers.scorers import Scorers
from ubefilter.servers.timed_process import Forker
from ubefilter.state.directory import FILES_AS_OF
from ubefilter.state.sealed_ids import Sealer

T = TypeVar("T")

LARGE_BYTES = 4 * 1024 * 1024
LARGE_AT_ONCE = 2

_DOCTOR = ("<doctor@ubefilter.invalid>",)
"""The recipient of the test spam that `doctor` sends, which is not the site's mail."""


class Outcome(Struct, frozen=True):
    verdict: Verdict
    """What the front end is to do. In shadow mode that is always to accept."""
    edits: HeaderEdits
    """For a message that goes on."""


class Service:
    """One for each worker. Its methods wait, so call them from a thread for each message.

    The judge runs in other processes. So no message can stall or crash the worker, and native
    code stays out of libmilter's threads, in which it can deadlock.
    """

    def __init__(self, judge: Judge, counters: Counters, after_fork: Callable[[], None]) -> None:
        self.judge, self.config, self.counters = judge, judge.config, counters
        forker = Forker(lambda job, *rest: job(judge, *rest), self.config.limits.cpu_seconds)
        self._scorers = Scorers(forker, after_fork, judge.may_block)
        self._recorder = Recorder(self.config, counters.add_history)
        self._guard = Guard(self.config, counters.add_uncounted)
        self._sealer = Sealer(self.config.state_dir)
        self._hull = judge.model.hull
        self._counting = threading.Lock()
        self._large = threading.Semaphore(LARGE_AT_ONCE)

    def filter(
        self, mail: Mail, since: float, may_reject: bool = True, may_quarantine: bool = True
    ) -> Outcome:
        """Never raises. `since` is the `time.monotonic` at which the message ended."""
        # Plain values pass between processes several times as quickly as objects do.
        job = (_decide, mail.raw, astuple(mail.envelope), since, may_reject)
        facts: Facts | None = None

        def attempt(barred: Causes) -> Verdict:
            nonlocal facts
            decided, place, found = self._scorers.call(*job, barred)
            facts, verdict = Facts._make(found), convert(decided, Verdict)
            return verdict if place is None else replace(verdict, vertex=self._hull[place])

        verdict = self.judge.ensure(attempt)
        if verdict.action is Action.QUARANTINE and not may_quarantine:
            verdict = replace(verdict, action=Action.TAG, withheld=Action.QUARANTINE)
        return self.record(mail, since, verdict, facts)

    def record(
        self, mail: Mail, since: float, verdict: Verdict, facts: Facts | None = None
    ) -> Outcome:
        """The rest of `filter`, for a verdict that needed no judge."""
        if mail.envelope.login:
            verdict = self._guard.admit(mail, verdict)
        facts = facts or header_facts(mail.raw)
        id = None
        if self.config.history.days:
            before = FILES_AS_OF.set(since)
            id = self._sealer.sealed(new_id(time.time()), mail.envelope.recipients)
            FILES_AS_OF.reset(before)
        edits = HeaderEdits(verdict, self.config.policy, id, mail.envelope.authenticated)
        if self.config.policy.shadow and verdict.is_spam:
            verdict = replace(
                verdict, action=Action.ACCEPT, withheld=verdict.withheld or Action.TAG
            )
        seconds = time.monotonic() - since
        with self._counting:
            self.counters.add(verdict, seconds)
        if id and mail.envelope.recipients != _DOCTOR:
            self._recorder.add(make_row(id, verdict, mail.envelope, facts))
        log_verdict(verdict, mail.envelope, seconds, facts.message_id)
        return Outcome(verdict, edits)

    def run(self, job: Callable[..., T], *arguments: object) -> T:
        """`job(judge, *arguments)` in a scoring process, under the CPU deadline."""
        result: T = self._scorers.call(job, *arguments)
        return result

    def turn(self, size: int) -> AbstractContextManager[Any]:
        """Hold this while working on a message, so that few large ones are in memory at once."""
        return self._large if size > LARGE_BYTES else nullcontext()

    def close(self) -> None:
        self._recorder.close()
        self._scorers.close()


def _decide(
    judge: Judge,
    raw: bytes,
    envelope: tuple[Any, ...],
    since: float,
    may_reject: bool,
    barred: Causes,
) -> tuple[object, int | None, tuple[Any, ...]]:
    """The verdict, the place of its vertex on the hull if it is one of those, and the facts."""
    before = FILES_AS_OF.set(since)
    try:
        evidence = Evidence(judge, Mail(raw, Envelope(*envelope)), since, barred)
        verdict = judge.decide(evidence, may_reject)
    finally:
        FILES_AS_OF.reset(before)
    if judge.config.history.days:
        facts = facts_of(evidence, verdict)
    else:
        facts = Facts(message_id=message_id(evidence.message))
    if (place := judge.places.get(id(verdict.vertex))) is not None:
        verdict = replace(verdict, vertex=None)
    return to_builtins(verdict), place, tuple(facts)
