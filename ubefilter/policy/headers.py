"""The header edits that carry a verdict, and reading that verdict back from stored mail."""

import base64
import re
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from ubefilter.config.policy import PolicySettings
from ubefilter.message.headers import (
    REST_OF_FIELD,
    field_values,
    find_fields,
    header_end,
    header_start,
)
from ubefilter.model.model import REQUIRED
from ubefilter.policy.verdict import Reason, Verdict, display_score
from ubefilter.senders.kinds import Standing, recorded_standing

STATUS = "X-Spam-Status"
SHADOW_STATUS = "X-Ubefilter-Status"
ID_FIELD = "X-Ubefilter-Id"
MAX_STARS = 50
MAX_TESTS = 120
"""spamc allows a message to grow by 16 KiB."""
TESTS_PER_LINE = 12
"""A rule's name has up to 64 bytes, and a line 998."""
OUTGOING = (Reason.AUTHENTICATED, Reason.LOGIN_STOPPED, Reason.TRUSTED_NETWORK)

Piece = bytes | memoryview

_BLOCK_BYTES = 128 * 1024
_SUBJECT_START_BYTES = 256
_LF, _SPACE, _TAB = b"\n \t"
_ID = re.compile("[0-9a-f]{24}")
_ONE_FIELD = re.compile(REST_OF_FIELD + rb"\n?")
_WHOLE_FIELDS = re.compile(rb"(?s).*\n(?=[^ \t])")
# Sendmail drops each NUL in a header, so one must not hide what a line begins with.
_CONTINUATION = re.compile(rb"\0*+[ \t]")
_OUR_STATUS = re.compile(
    r"(Yes|No), score=(-?\d{1,4}\.\d) required=5\.0 tests=([a-z_]++)((?:, ?[\w.-]++)*+)"
    r"(?: would=(\w++))?( from=verified)?(?: standing=\w++)? model=([0-9a-f]{12})"
)


def forged_prefixes(policy: PolicySettings) -> tuple[str, ...]:
    """Fields whose names start so are ours to write. In shadow mode, X-Spam-* are another's."""
    return ("x-ubefilter-",) if policy.shadow else ("x-ubefilter-", "x-spam-")


class HeaderEdits(Struct, frozen=True):
    """Remove the fields with `forged_prefixes`, add `fields`, and perhaps tag the subject."""

    verdict: Verdict
    policy: PolicySettings
    id: str | None = None
    """That of the verdict in the history, if it is recorded."""
    is_outgoing: bool = False

    @property
    def fields(self) -> list[tuple[str, str]]:
        """A value may be folded, with LF. The site's own outgoing mail gets none."""
        verdict = self.verdict
        if self.is_outgoing or verdict.reason in OUTGOING:
            return []
        if self.policy.shadow:
            return [(SHADOW_STATUS, self.status)]
        stars = "*" * int(min(max(verdict.score or 0.0, 0), MAX_STARS))
        fields = [("X-Spam-Level", stars), (STATUS, self.status)]
        if self.id:
            fields.append((ID_FIELD, self.id))
        return [("X-Spam-Flag", "YES"), *fields] if verdict.is_spam else fields

    @property
    def status(self) -> str:
        """The value of the status field, in SpamAssassin's form."""
        verdict, names = self.verdict, symbols(self.verdict)
        lines = [names[at : at + TESTS_PER_LINE] for at in range(0, len(names), TESTS_PER_LINE)]
        words = [
            "Yes," if verdict.is_spam else "No,",
            f"score={display_score(verdict.score or 0.0)} required={REQUIRED}",
            "tests=" + ",\n\t".join(map(",".join, lines)),
        ]
        if self.policy.shadow and verdict.withheld:
            words.append(f"would={verdict.withheld!s}")
        if verdict.is_verified and not verdict.standing.is_verified:
            words.append("from=verified")
        if verdict.standing is not Standing.UNKNOWN:
            words.append(f"standing={verdict.standing!s}")
        return f"{' '.join(words)} model={verdict.model_id}"

    @property
    def subject_tag(self) -> str | None:
        return self.policy.subject_tag if self.verdict.is_spam and not self.policy.shadow else None

    def tagged_subject(self, value: bytes) -> bytes | None:
        """What replaces the Subject's raw value (all that follows the colon), if anything does."""
        if self.subject_tag is None:
            return None
        tag = self.subject_tag.strip().encode()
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

    def apply(self, raw: bytes, trace: bytes = b"") -> Iterator[Piece]:
        """The edited message, with `trace` and our fields on top. No large part is copied.

        An mbox separator stays first: anywhere else, Postfix takes it for the start of the body.
        """
        start = header_start(raw)
        end = header_end(raw, start)
        subject = next(find_fields(raw, b"subject", start, end), None) if self.subject_tag else None
        lines = [f"{name}: {value}\n".encode() for name, value in self.fields]
        if not subject and (tagged := self.tagged_subject(b"")):
            lines.insert(0, b"Subject:" + tagged + b"\n")
        if (lines or trace) and _CONTINUATION.match(raw, start):
            lines.append(b"X-Stray-Text:\n")  # or the sender would write into our last field
        line_end = raw.find(b"\n", start)
        newline = b"\r\n" if line_end < 0 or raw.endswith(b"\r", start, line_end) else b"\n"
        view, forged = memoryview(raw), forged_prefixes(self.policy)
        yield view[:start]
        yield trace + b"".join(lines).replace(b"\n", newline)
        if subject:
            yield from _without(forged, raw, start, subject.start())
            first, last = subject.span(1)
            opening = raw[first : min(last, first + _SUBJECT_START_BYTES)]
            yield view[subject.start() : first]
            yield self.tagged_subject(opening) or opening
            yield view[first + len(opening) : subject.end()]
        yield from _without(forged, raw, subject.end() if subject else start, end)
        yield view[end:]


def stamp(raw: bytes, verdict: Verdict, policy: PolicySettings, trace: bytes = b"") -> bytes:
    """The edited message in one piece."""
    return b"".join(HeaderEdits(verdict, policy).apply(raw, trace))


def symbols(verdict: Verdict) -> list[str]:
    """What `tests=` lists: the reason, and then the rules that matched."""
    return [str(verdict.reason), *verdict.rules[: MAX_TESTS - 1]]


class RecordedVerdict(Struct, frozen=True):
    is_spam: bool
    score: float
    """0.0 if the message passed unscored."""
    reason: str
    rules: tuple[str, ...]
    standing: Standing
    model_id: str
    shadow: bool
    """It was written in shadow mode, so it did not decide where the message went."""
    would_reject: bool
    """Or quarantine. Only shadow mode records this."""
    is_verified: bool
    """Whether the From address was proven."""


def recorded_verdict(raw: bytes) -> RecordedVerdict | None:
    """Our verdict in a delivered message; None if it has none, or only another filter's."""
    # Shadow mode leaves a forged X-Spam-Status in place, so its own field counts first.
    shadow = field_values(raw, SHADOW_STATUS.encode())
    values = shadow or field_values(raw, STATUS.encode())
    if not values or not (found := _OUR_STATUS.fullmatch(" ".join(values[0].split()))):
        return None
    answer, score, reason, rules, would, verified, model_id = found.groups()
    standing = recorded_standing(found[0].encode())
    return RecordedVerdict(
        is_spam=answer == "Yes",
        score=float(score),
        reason=reason,
        rules=tuple(rules.replace(",", " ").split()),
        standing=standing,
        model_id=model_id,
        shadow=bool(shadow),
        would_reject=would is not None,
        is_verified=standing.is_verified or verified is not None,
    )


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def recorded_id(raw: bytes) -> str | None:
    """The id in a delivered message. Outgoing mail, shadow mode and Exim leave none."""
    values = field_values(raw, ID_FIELD.encode())
    return values[0].strip() if values and is_id(values[0].strip()) else None


def _without(prefixes: tuple[str, ...], raw: bytes, start: int, end: int) -> Iterator[Piece]:
    """The header less the fields whose names start so, in blocks of whole fields.

    Servers differ on what may stand between a name and its colon, so the prefix alone decides.
    """
    while start < end:
        stop = end
        if end - start > _BLOCK_BYTES:
            fields = _WHOLE_FIELDS.match(raw, start, start + _BLOCK_BYTES)
            fields = fields or _ONE_FIELD.match(raw, start, end)
            assert fields is not None  # every piece of the second pattern is optional
            stop = fields.end()
        if stop - start <= _BLOCK_BYTES:
            yield _block_without(prefixes, raw[start:stop])
        else:
            forged = "|".join("\0*+".join(["", *prefix]) for prefix in prefixes).encode()
            if not re.compile(forged, re.IGNORECASE).match(raw, start, stop):
                yield memoryview(raw)[start:stop]
        start = stop


def _block_without(prefixes: tuple[str, ...], block: bytes) -> bytes:
    """With arrays, since a regular expression takes seconds over millions of fields."""
    marked = b"\n%s\n" % block.replace(b"\0", b"").lower()
    for prefix in prefixes:
        marked = marked.replace(b"\n" + prefix.encode(), b"\n\0")
    if b"\0" not in marked:
        return block
    text, original = np.frombuffer(marked, np.uint8), np.frombuffer(block, np.uint8)
    initials = text[np.flatnonzero(text[:-1] == _LF) + 1]  # one for each line of the block
    begins_field = (initials != _SPACE) & (initials != _TAB)
    begins_field[0] = True
    is_kept = (initials[begins_field] != 0)[np.cumsum(begins_field) - 1]
    if not is_kept.any():
        return b""
    lengths = np.diff(np.flatnonzero(original == _LF) + 1, prepend=0, append=len(block))
    return bytes(original[np.repeat(is_kept, lengths)].data)
