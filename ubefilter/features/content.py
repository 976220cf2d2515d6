"""What counts in a message: the parts that its sender wrote, as normalised text."""

import re
from dataclasses import dataclass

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
MAX_LINKS = 100
MAX_LINK_HOSTS = 20
MAX_ATTACHMENTS = 10
# With less visible text than this, the alternative that clients pass over is worth a look.
SCANT_CHARS = 200

_ORIGINS = ("from", "reply-to", "message-id")
_SIGNER = re.compile(rb";\s*+d\s*+=\s*+([\w.-]{1,255})")
_HOST = re.compile(r"://(?:[^\s/@]{0,100}+@)?([\w.-]{1,100})")


@dataclass(frozen=True, slots=True)
class Content:
    subject: str
    text: str
    """What the reader sees of the body."""
    hidden: str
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
    text, hidden, links = _body(message, settings.text_chars)
    fields = [field for field in fields if field[0] in PRESENCE_COUNTS][:MAX_HEADERS]
    hosts = _HOST.findall(links.lower()) if "://" in links else []
    headers = _headers(message, fields, VALUE_COUNTS)
    return Content(
        subject=_subject(message, settings),
        text=text,
        hidden=hidden,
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


def _body(message: Message, length: int) -> tuple[str, str, str]:
    """The visible text, the hidden text, and text that holds the links."""
    text = hidden = ""
    links: list[str] = []
    for page in message.pages:
        if len(text) >= length or not page.is_shown:
            break
        # An mbox may have quoted these lines, and not every reader can undo that.
        text = _extended(text, page.visible.replace(">From ", "From "), length)
        hidden = _extended(hidden, page.hidden, MAX_HIDDEN_CHARS + 1)
        links += page.links[:MAX_LINKS]
    if len(text) < SCANT_CHARS:
        for page in message.pages:
            if not page.is_shown:
                hidden = _extended(hidden, page.visible, MAX_HIDDEN_CHARS + 1)
    return text[:length], hidden[:MAX_HIDDEN_CHARS], " ".join([*links, text[:length]])


def _extended(text: str, more: str, length: int) -> str:
    if len(text) >= length or not more:
        return text
    return f"{text} {normalised_prefix(more, length)}".strip()


def _ending(file_name: str) -> str:
    _, dot, ending = file_name.rpartition(".")
    return dot + ending[:8] if dot else ""
