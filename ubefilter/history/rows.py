"""What is kept of one verdict. The daemons make rows without the database's library."""

import os
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from ubefilter.config.patterns import split_address
from ubefilter.history.levels import level
from ubefilter.message.headers import decode_value
from ubefilter.message.mail import Envelope
from ubefilter.message.mime import MAX_VALUE_BYTES, Message
from ubefilter.model.explanation import TELLING_POINTS
from ubefilter.model.reasons import Reason as Trait
from ubefilter.policy.evidence import Evidence
from ubefilter.policy.headers import OUTGOING
from ubefilter.policy.verdict import Action, Reason, Verdict

MAX_TEXT_CHARS = 320
"""Of a subject or an address. RFC 5321 allows no longer address."""
MAX_NOTE_CHARS = 1000
MAX_RECIPIENTS = 1000
MAX_HEADER_BYTES = 128 * 1024
MAX_TRAITS = 5

Weighed = tuple[tuple[str, float], ...]


class Row(Struct, frozen=True, omit_defaults=True):
    """Its JSON is stored, so the codes are plain text and a field is never renamed."""

    id: str
    action: str
    reason: str
    score: float | None = None
    author: str = ""
    """The address in From."""
    from_field: str = ""
    """All of From, as a mail client shows it."""
    sender: str = ""
    """That of the envelope; empty for a bounce."""
    recipients: tuple[str, ...] = ()
    subject: str = ""
    message_id: str = ""
    client: str = ""
    queue_id: str = ""
    model: str = ""
    classifier: str = ""
    standing: str = "unknown"
    rules: tuple[str, ...] = ()
    entry: str = ""
    note: str = ""
    without: tuple[str, ...] = ()
    withheld: str = ""
    error: str = ""
    parts: Weighed = ()
    """They add up to the score, if the content decided."""
    words: Weighed = ()
    """A sentence for each trait that weighed most, with its points."""
    sketch: bytes = b""
    login: str = ""
    level: float | None = None
    """The model's score apart from any threshold, if the content decided. See `levels.py`."""

    @property
    def time(self) -> float:
        return time_of(self.id)


def new_id(now: float) -> str:
    """Ids sort by time, and end in 52 bits that nobody can guess."""
    return first_id(now) + os.urandom(7).hex()[1:]


def first_id(when: float) -> str:
    """It sorts before every id from that time on."""
    return f"{max(int(when * 1000), 0):011x}"


def time_of(id: str) -> float:
    return int(id[:11], 16) / 1000


class Facts(NamedTuple):
    """What a row takes from the message, which only the scoring process has read."""

    author: str = ""
    from_field: str = ""
    subject: str = ""
    message_id: str = ""
    sketch: bytes = b""
    parts: Weighed = ()
    words: Weighed = ()
    level: float | None = None


def facts_of(evidence: Evidence, verdict: Verdict) -> Facts:
    """The body is not read for this alone, or a body could get round a verdict that ignores it."""
    message = evidence.message
    if "document" not in vars(evidence):
        return Facts(*_header(message, _decode_alone))
    header = _header(message, message.decode)
    # A sketch serves to find delivered copies, and costs more than all the rest.
    sketch = b"" if verdict.action is Action.REJECT else message.sketch
    return Facts(*header, sketch, *_reasons(evidence, verdict), level(evidence, verdict))


def header_facts(raw: bytes) -> Facts:
    """For a message that no scoring process has read."""
    return Facts(*_header(Message(raw[:MAX_HEADER_BYTES]), _decode_alone))


def _header(message: Message, decode: Callable[[bytes], str]) -> tuple[str, str, str, str]:
    first = message.first_values
    return (
        _clean(next(iter(message.authors), "")),
        _clean(decode(first.get(b"from", b""))),
        _clean(decode(first.get(b"subject", b""))),
        message_id(message),
    )


def message_id(message: Message) -> str:
    return _clean(message.first_values.get(b"message-id", b"").strip().decode(errors="replace"))


def _decode_alone(value: bytes) -> str:
    return decode_value(value.strip()[:MAX_VALUE_BYTES], "utf-8")


def _reasons(evidence: Evidence, verdict: Verdict) -> tuple[Weighed, Weighed]:
    """The parts of the score, and the traits that weighed most."""
    if (vertex := verdict.vertex) is None or verdict.score is None:
        return (), ()
    found = evidence.scores.reasons(vertex)
    standing = next((p.effect for p in evidence.points if p.choice.tag is vertex), 0.0)
    parts = dict(found.parts, standing=standing, rules=verdict.points)
    parts["corrections"] = evidence.scores.adjustment
    parts["baseline" if found.parts else "content"] = verdict.score - sum(parts.values())
    traits: dict[str, float] = {}
    for each in found.traits[:MAX_TRAITS]:
        if abs(each.points) >= TELLING_POINTS:
            sentence = _unquoted(each.trait, each.detail)  # Two traits may then have the same.
            traits[sentence] = traits.get(sentence, 0.0) + each.points
    return _rounded(parts), _rounded(traits)


def _rounded(found: dict[str, float]) -> Weighed:
    # Rounding to decimal places goes by way of text, which is slow.
    return tuple([(name, round(100 * points) / 100) for name, points in found.items() if points])


@lru_cache(1024)
def _unquoted(trait: str, detail: str) -> str:
    """The history does not quote a message's text."""
    sentence, is_quoting, _ = Trait(trait, 0, detail).sentence.partition(': "')
    return _clean(sentence + "." * bool(is_quoting))


def make_row(id: str, verdict: Verdict, envelope: Envelope, facts: Facts) -> Row:
    """What the site's own users write is theirs: of that, only who wrote to whom is kept."""
    reason = verdict.reason
    if envelope.authenticated and reason not in OUTGOING:
        reason = Reason.AUTHENTICATED  # even if it was refused, since searches go by the reason
    if reason in OUTGOING:
        facts = Facts(facts.author, message_id=facts.message_id)
    return Row(
        id,
        str(verdict.action),
        str(reason),
        verdict.score,
        facts.author,
        facts.from_field,
        canonical(envelope.sender or ""),
        tuple(dict.fromkeys(map(_recipient, envelope.recipients[:MAX_RECIPIENTS]))),
        facts.subject,
        facts.message_id,
        _clean(verdict.client or envelope.client_address),
        _clean(envelope.queue_id),
        verdict.model_id,
        verdict.vertex.classifier if verdict.vertex else "",
        str(verdict.standing),
        verdict.rules,
        _clean(verdict.entry),
        _clean(verdict.note, MAX_NOTE_CHARS),
        tuple(map(str, verdict.without)),
        str(verdict.withheld or ""),
        _clean(verdict.error, MAX_NOTE_CHARS),
        facts.parts,
        facts.words,
        facts.sketch,
        canonical(envelope.login) if envelope.login else "",
        facts.level,
    )


@lru_cache(1024)  # A site's mail goes to the same few addresses.
def _recipient(address: str) -> str:
    return canonical(address)


def canonical(address: str) -> str:
    """Without brackets, and in lower case. A login stays without a domain."""
    local, domain = split_address(_clean(address))
    return f"{local}@{domain}" if domain else local


def domain_of(name: str) -> str:
    return name.rpartition("@")[2] if "@" in name else ""


def _clean(text: str | None, length: int = MAX_TEXT_CHARS) -> str:
    """One printable line. A NUL or a stray byte would make the database refuse the whole batch."""
    if not text:
        return ""
    text = text[:length]
    if text.isprintable():
        return text
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
