"""What counts in a message: the parts that its sender wrote, as normalised text."""

import re
from collections.abc import Iterable

from msgspec import Struct

from ubefilter.features.settings import FeatureSettings
from ubefilter.features.text import normalised_prefix
from ubefilter.message.headers import Field, strip_subject_tags
from ubefilter.message.mime import Message

# Chosen lists, so that no filter's verdict and no mark of delivery or storage can count.
# Received is left out whole: a stored message can't say which of its hops were local.
# The values of List-Id and Sender are left out, as spam sent through a list inherits its name.
VALUE_COUNTS = frozenset(
    b"from reply-to message-id in-reply-to x-mailer user-agent organization content-type "
    b"content-transfer-encoding content-disposition content-language mime-version x-priority "
    b"x-msmail-priority x-mimeole importance auto-submitted feedback-id dkim-signature".split()
)
# Only the pattern of letters and digits: a month would tell the folders apart, not the mail.
FORM_COUNTS = frozenset(b"to date list-unsubscribe".split())
PRESENCE_COUNTS = (VALUE_COUNTS | FORM_COUNTS) | frozenset(
    b"cc references sender list-id list-unsubscribe-post precedence".split()
)

MAX_HEADERS = 50
MAX_VALUE_CHARS = 100
MAX_ORIGIN_CHARS = 1000
MAX_SUBJECT_CHARS = 200
MAX_HIDDEN_CHARS = 500
MAX_FULL_CHARS = 250_000
"""Of visible text, and as many of hidden text."""
MAX_LINKS = 100
MAX_LINK_HOSTS = 20
MAX_ATTACHMENTS = 10
# With less visible text than this, the alternative that clients pass over is worth a look.
SCANT_CHARS = 200

_ORIGINS = ("from", "reply-to", "message-id")
_SIGNER = re.compile(rb";\s*+d\s*+=\s*+([\w.-]{1,255})")
_HOST = re.compile(r"://(?:[^\s/@]{0,100}+@)?([\w.-]{1,100})")


class Content(Struct, frozen=True):
    subject: str
    text: str
    """What the reader sees of the body."""
    hidden: str
    full_text: str
    """All of the body. Hidden text counts too, so a mistake about what is shown loses nothing."""
    headers: list[tuple[str, str]]
    form_headers: list[tuple[str, str]]
    """Those of which only the form counts."""
    header_names: list[str]
    link_hosts: list[str]
    attachments: list[str]
    """Media types, and the endings of file names."""
    origins: dict[str, str]
    """The first From, Reply-To and Message-Id, at a length that reaches their hosts."""
    signers: list[str]
    """The domains that DKIM signatures name. None is verified."""


def extract(message: Message, fields: list[Field], settings: FeatureSettings) -> Content:
    text, hidden, full_text, links = _body(message, settings.text_chars)
    fields = [field for field in fields if field[0] in PRESENCE_COUNTS][:MAX_HEADERS]
    hosts = _HOST.findall(links.lower()) if "://" in links else []
    headers = _headers(message, fields, VALUE_COUNTS)
    return Content(
        subject=_subject(message, settings),
        text=text,
        hidden=hidden,
        full_text=full_text,
        headers=headers,
        form_headers=_headers(message, fields, FORM_COUNTS),
        header_names=[name.decode() for name, _ in fields],
        link_hosts=list(dict.fromkeys(hosts))[:MAX_LINK_HOSTS],
        attachments=[
            normalised_prefix(
                f"{each.media_type} {_ending(each.file_name)}", MAX_VALUE_CHARS
            ).lower()
            for each in message.attachments[:MAX_ATTACHMENTS]
        ],
        origins=_origins(message, fields, headers),
        signers=[
            signer[1].decode().lower()
            for name, value in fields
            if name == b"dkim-signature" and (signer := _SIGNER.search(b";" + value))
        ],
    )


def _subject(message: Message, settings: FeatureSettings) -> str:
    subject = normalised_prefix(message.header(b"subject"), 2 * MAX_SUBJECT_CHARS)
    for tag in settings.subject_tags:
        subject = subject.replace(normalised_prefix(tag, MAX_SUBJECT_CHARS), "")
    return " ".join(strip_subject_tags(subject).split())[:MAX_SUBJECT_CHARS]


def _headers(
    message: Message, fields: list[Field], names: frozenset[bytes]
) -> list[tuple[str, str]]:
    return [
        (name.decode(), normalised_prefix(message.decode(value), MAX_VALUE_CHARS))
        for name, value in fields
        if name in names
    ]


def _origins(
    message: Message, fields: list[Field], headers: list[tuple[str, str]]
) -> dict[str, str]:
    origins = {name: value for name, value in reversed(headers) if name in _ORIGINS}
    for name, value in origins.items():
        if len(value) == MAX_VALUE_CHARS:
            whole = message.decode(dict(reversed(fields))[name.encode()])
            origins[name] = normalised_prefix(whole, MAX_ORIGIN_CHARS)
    return origins


def _body(message: Message, length: int) -> tuple[str, str, str, str]:
    """The start of the visible text and of the hidden, all of both, and text with the links."""
    shown = [page for page in message.pages if page.is_shown]
    all_visible = _normalised([page.visible for page in shown], max(length, MAX_FULL_CHARS))
    all_hidden = _normalised([page.hidden for page in message.pages], MAX_FULL_CHARS)
    text = hidden = ""
    links: list[str] = []
    for page, visible, invisible in zip(shown, all_visible, all_hidden, strict=False):
        if len(text) >= length:
            break
        text = _extended(text, visible, length)
        hidden = _extended(hidden, invisible, MAX_HIDDEN_CHARS + 1)
        links += page.links[:MAX_LINKS]
    if len(text) < SCANT_CHARS:
        for page in message.pages[len(shown) :]:
            passed_over = normalised_prefix(page.visible, MAX_HIDDEN_CHARS + 1)
            hidden = _extended(hidden, passed_over, MAX_HIDDEN_CHARS + 1)
    full_text = " ".join([" ".join(filter(None, each)) for each in (all_visible, all_hidden)])
    return text[:length], hidden[:MAX_HIDDEN_CHARS], full_text, " ".join([*links, text[:length]])


def _normalised(texts: Iterable[str], room: int) -> list[str]:
    """One piece for each text. Those for which no room is left are empty."""
    pieces = []
    for text in texts:
        # An mbox may have quoted these lines, and not every reader can undo that.
        unquoted = text.replace(">From ", "From ") if room > 0 else ""
        piece = unquoted and normalised_prefix(unquoted, room)
        pieces.append(piece)
        room -= len(piece) + bool(piece)
    return pieces


def _extended(text: str, more: str, length: int) -> str:
    return f"{text} {more[:length]}".strip() if more and len(text) < length else text


def _ending(file_name: str) -> str:
    _, dot, ending = file_name.rpartition(".")
    return dot + ending[:8] if dot else ""
