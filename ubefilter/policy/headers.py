"""The header edits that carry a verdict: SpamAssassin's fields, and the optional subject tag."""

import base64
import re
from itertools import islice

from ubefilter.config.policy import PolicySettings
from ubefilter.model.model import REQUIRED
from ubefilter.policy.verdict import Reason, Verdict, display_score

MAX_STARS = 50
MAX_FIELDS_READ = 10
MAX_VALUE_BYTES = 128 * 1024
VERDICT_PREFIX = "x-spam-"

_OUTGOING = (Reason.AUTHENTICATED, Reason.TRUSTED_NETWORK)
_REST_OF_FIELD = rb"[^\n]*+(?:\n[ \t][^\n]*+)*+"
_VERDICT_FIELD = re.compile(
    rb"^" + VERDICT_PREFIX.encode() + rb"[!-9;-~]*+[ \t]*+:" + _REST_OF_FIELD + rb"\n?",
    re.IGNORECASE | re.MULTILINE,
)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_MBOX_SEPARATOR = re.compile(rb"From (?![ \t]*:)[^\n]*\n")


def verdict_fields(verdict: Verdict) -> list[tuple[str, str]]:
    """The fields to add. The site's own outgoing mail gets none."""
    if verdict.reason in _OUTGOING:
        return []
    score, is_spam = verdict.score or 0.0, verdict.is_spam
    status = (
        f"{'Yes' if is_spam else 'No'}, score={display_score(score)} "
        f"required={REQUIRED} tests={verdict.reason!s} model={verdict.model_id}"
    )
    stars = "*" * int(min(max(score, 0), MAX_STARS))
    fields = [("X-Spam-Level", stars), ("X-Spam-Status", status)]
    return [("X-Spam-Flag", "YES"), *fields] if is_spam else fields


def tagged_subject(value: bytes, verdict: Verdict, policy: PolicySettings) -> bytes | None:
    """What replaces the Subject's raw value (all that follows the colon), if anything does."""
    if policy.subject_tag is None or not verdict.is_spam:
        return None
    tag = policy.subject_tag.strip().encode()
    if not tag.isascii():
        # RFC 2047 6.2 drops the space between two encoded words, so that one goes inside.
        joined = value.lstrip().startswith(b"=?")
        words = [b"=?utf-8?b?%s?=" % base64.b64encode(text) for text in (tag, tag + b" ")]
        if value.lstrip().startswith(tuple(words)):
            return None
        tag = words[joined]
    if value.lstrip().startswith(tag):
        return None
    return b" " + tag + (b" " + value if value[:1].strip() else value)


def stamp(raw: bytes, verdict: Verdict, policy: PolicySettings, trace: bytes = b"") -> bytes:
    """The message without any X-Spam-* field that it came with, and with `trace` and ours on top.

    An mbox separator stays first: anywhere else, Postfix takes it for the start of the body.
    """
    end = _header_end(raw)
    first_line_end = raw.find(b"\n")
    newline = b"\r\n" if first_line_end < 0 or raw.endswith(b"\r", 0, first_line_end) else b"\n"
    separator = _MBOX_SEPARATOR.match(raw, 0, end)
    start = separator.end() if separator else 0
    header = _VERDICT_FIELD.sub(b"", raw[start:end])
    added = [f"{name}: {value}".encode() for name, value in verdict_fields(verdict)]
    subject = _field(b"subject").search(header) if policy.subject_tag else None
    tagged = tagged_subject(subject[1] if subject else b"", verdict, policy)
    if tagged is not None and subject:
        header = header[: subject.start(1)] + tagged + header[subject.end(1) :]
    elif tagged is not None:
        added.insert(0, b"Subject:" + tagged)
    lines = [line + newline for line in added]
    return b"".join([raw[:start], trace, *lines, header, memoryview(raw)[end:]])


def field_values(raw: bytes, name: bytes) -> list[str]:
    """The unfolded values of the topmost fields of that name; a very long one is cut short."""
    fields = islice(_field(name).finditer(raw, 0, _header_end(raw)), MAX_FIELDS_READ)
    values = (field[1][:MAX_VALUE_BYTES].translate(None, b"\r\n") for field in fields)
    return [value.decode(errors="replace") for value in values]


def _field(name: bytes) -> re.Pattern[bytes]:
    pattern = rb"^" + name + rb"[ \t]*+:(" + _REST_OF_FIELD + rb")"
    return re.compile(pattern, re.IGNORECASE | re.MULTILINE)


def _header_end(raw: bytes) -> int:
    """Dovecot reads fields past a malformed line, up to the blank one; so must we."""
    if raw.startswith((b"\n", b"\r\n")):
        return 0
    blank = _BLANK_LINE.search(raw)
    return blank.start() + 1 if blank else len(raw)
