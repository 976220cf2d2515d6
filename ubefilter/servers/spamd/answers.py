"""The answer to each verb. Clients ignore the status number, so a failure is that line alone."""

from asyncio import BaseTransport
from dataclasses import dataclass

from msgspec.structs import replace

from ubefilter.message.mail import Mail
from ubefilter.model.model import REQUIRED
from ubefilter.policy.headers import symbols
from ubefilter.policy.log import log
from ubefilter.policy.verdict import Action, display_score
from ubefilter.servers.peers import vouched_for
from ubefilter.servers.service import Outcome, Service
from ubefilter.servers.spamd.report import rule_table
from ubefilter.servers.spamd.request import Request
from ubefilter.servers.spamd.upload import Upload

_OK = "SPAMD/1.1 0 EX_OK"
_RETURN_THE_MESSAGE = ("PROCESS", "HEADERS")
_RSPAMD_ACTIONS = {
    Action.ACCEPT: "no action",
    Action.TAG: "add header",
    Action.QUARANTINE: "quarantine",
    Action.REJECT: "reject",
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


def answer_message(
    service: Service, request: Request, upload: Upload, transport: BaseTransport, since: float
) -> Answer:
    """Runs in a thread."""
    spool, returns = upload.spool, request.verb in _RETURN_THE_MESSAGE
    if returns and (spool.overflow or upload.rest.overflow):
        log("a message was not judged: there is no room to hold it, and it must be sent back")
        return TRY_LATER
    with service.turn(spool.size):
        # Only the rspamd protocol can ask its client to reject.
        outcome = service.filter(
            _mail(service, request, upload, transport), since, request.is_rspamd
        )
        if outcome.verdict.action is Action.DEFER:
            return TRY_LATER
        if not returns:
            return _without_message(service, request, outcome, request.is_exim(upload.opening))
        raw = spool.read()
        if request.verb == "HEADERS":
            raw = _header(raw)
            if upload.is_cut and len(raw) == spool.size:
                log("a header cannot be sent back: it is larger than limits.message_bytes")
                return TRY_LATER
        spool.replace(outcome.edits.apply(raw))
    if spool.overflow:
        return TRY_LATER
    length = spool.size + upload.rest.size
    return Answer(success(*_fields(request, outcome, length)).start, goes_on_in_spool=True)


def _mail(service: Service, request: Request, upload: Upload, transport: BaseTransport) -> Mail:
    raw = upload.opening if upload.spool.overflow else upload.spool.read()
    mail = request.mail(raw, lambda named: service.judge.treatments.of((named,)) == [None])
    is_cut = upload.is_cut or bool(upload.spool.overflow)
    return Mail(mail.raw, replace(vouched_for(mail.envelope, transport), truncated=is_cut))


def _without_message(service: Service, request: Request, outcome: Outcome, is_exim: bool) -> Answer:
    # Exim adds the whole report as the status field, so it gets that field's value alone.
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
    elif not is_exim:
        table = rule_table(outcome.verdict, float(_score(outcome)), service.judge.rules.by_name)
        report += f"\n{table}"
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
