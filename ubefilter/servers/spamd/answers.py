"""The answer to each verb. Clients ignore the status number, so a failure is that line alone."""

from dataclasses import dataclass

from msgspec.structs import replace

from ubefilter.model.model import REQUIRED
from ubefilter.policy.headers import symbols
from ubefilter.policy.verdict import Action, display_score
from ubefilter.servers.service import Outcome, Service
from ubefilter.servers.spamd.request import Request
from ubefilter.servers.spool import Overflow, Spool

_OK = "SPAMD/1.1 0 EX_OK"
_RETURN_THE_MESSAGE = ("PROCESS", "HEADERS")
_RSPAMD_ACTIONS = {
    Action.ACCEPT: "no action",
    Action.TAG: "add header",
    Action.QUARANTINE: "quarantine",
    Action.REJECT: "reject",
}
_OVERFLOWS = {
    Overflow.TOO_BIG: "the message is larger than limits.message_bytes",
    Overflow.NO_ROOM: "there is no room to hold the message",
}


@dataclass(frozen=True, slots=True)
class Answer:
    start: bytes
    goes_on_in_spool: bool = False


def failure(status: str) -> Answer:
    """`status` is a number from sysexits(3), and words."""
    return Answer(f"SPAMD/1.1 {status}\r\n".encode())


def success(*fields: str, text: str = "") -> Answer:
    return Answer("\r\n".join([_OK, *fields, "", text]).encode())


PONG = Answer(b"SPAMD/1.5 0 PONG\r\n")
TRY_LATER = failure("75 EX_TEMPFAIL")


def answer_message(service: Service, request: Request, spool: Spool, since: float) -> Answer:
    """Runs in a thread."""
    if spool.overflow:
        verdict = service.judge.failure(OverflowError(_OVERFLOWS[spool.overflow]))
        if request.verb in _RETURN_THE_MESSAGE:  # which we do not have
            verdict = replace(verdict, action=Action.DEFER)
        outcome = service.record(request.mail(b""), since, verdict)
        return TRY_LATER if verdict.action is Action.DEFER else _without_message(request, outcome)
    with service.turn(spool.size):
        # Only the rspamd protocol can ask its client to reject.
        outcome = service.filter(request.mail(spool.read()), since, may_reject=request.is_rspamd)
        if outcome.verdict.action is Action.DEFER:
            return TRY_LATER
        if request.verb not in _RETURN_THE_MESSAGE:
            return _without_message(request, outcome)
        raw = spool.read()
        spool.replace(outcome.edits.apply(_header(raw) if request.verb == "HEADERS" else raw))
    if spool.overflow:
        return TRY_LATER
    return Answer(success(*_fields(request, outcome, spool.size)).start, goes_on_in_spool=True)


def _without_message(request: Request, outcome: Outcome) -> Answer:
    # The report is the status field's value, so that Exim can add it as that field.
    report = outcome.edits.status + "\n"
    if request.is_rspamd:
        lines = [
            "RSPAMD/1.3 0 EX_OK",
            f"Metric: default; {outcome.verdict.is_spam}; {_score(outcome)} / {REQUIRED} / 0.0",
            f"Action: {_RSPAMD_ACTIONS[outcome.verdict.action]}",
        ]
        return Answer("\r\n".join([*lines, report]).encode())
    if request.verb == "CHECK":
        return success(*_fields(request, outcome, None))
    if request.verb == "SYMBOLS":
        report = ",".join(symbols(outcome.verdict))
    elif request.verb == "REPORT_IFSPAM" and not outcome.verdict.is_spam:
        report = ""
    return success(*_fields(request, outcome, len(report.encode())), text=report)


def _fields(request: Request, outcome: Outcome, length: int | None) -> list[str]:
    spam = f"Spam: {outcome.verdict.is_spam} ; {_score(outcome)} / {REQUIRED}"
    # Exim asks in version 1.2, and takes no other field than this one.
    if length is None or request.version < (1, 3):
        return [spam]
    return [f"Content-length: {length}", spam]


def _score(outcome: Outcome) -> str:
    """Exim and its rules go by the score alone, so that must agree with the action."""
    score = 0.0 if outcome.edits.policy.shadow else outcome.verdict.score or 0.0
    is_spam = outcome.verdict.is_spam
    return display_score(max(score, REQUIRED) if is_spam else min(score, REQUIRED - 0.1))


def _header(raw: bytes) -> bytes:
    """Up to where spamc will take the body from, even if we see an earlier blank line."""
    ends = [at + len(blank) for blank in (b"\r\n\r\n", b"\n\n") if (at := raw.find(blank)) >= 0]
    return raw[: min(ends, default=len(raw))]
