"""The daemons' log: one line an event, on stderr."""

import json
import os
import re
import time
from functools import lru_cache

from ubefilter.message.mail import Envelope
from ubefilter.policy.verdict import Verdict, display_score

MAX_VALUE_LENGTH = 300

_PLAIN = re.compile(r"[!#-<>-\[\]-~]+")
_JOURNAL_ADDS_TIME = "JOURNAL_STREAM" in os.environ


def log(text: str) -> None:
    """One write, so that workers' lines don't mix. A log that fails must not stop the mail."""
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text)
    now = "" if _JOURNAL_ADDS_TIME else _timestamp(int(time.time()))
    try:  # noqa: SIM105 (`suppress` is three more calls a message)
        os.write(2, f"{now}{text}\n".encode())
    except OSError:
        pass


@lru_cache(1)
def _timestamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S%z ", time.localtime(second))


def log_verdict(verdict: Verdict, envelope: Envelope, seconds: float) -> None:
    score = "-" if verdict.score is None else display_score(verdict.score)
    line = (
        f"queue_id={_value(envelope.queue_id)} action={verdict.action!s} score={score} "
        f"reason={verdict.reason!s} model={verdict.model_id} time={seconds * 1000:.2f}ms "
        f"client={_value(envelope.client_address)} from={_value(envelope.sender)}"
    )
    if verdict.withheld:
        line += f" would={verdict.withheld}"
    if verdict.error:
        line += f" error={_value(verdict.error)}"
    log(line)


def _value(text: str | None) -> str:
    """Quoted if need be, so that text from mail cannot pose as another key or line."""
    if not text:
        return "-"
    text = text[:MAX_VALUE_LENGTH]
    return text if _PLAIN.fullmatch(text) else json.dumps(text)
