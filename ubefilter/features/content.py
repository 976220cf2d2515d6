"""What counts in a message: the parts that its sender wrote, as normalised text."""

import re
from dataclasses import dataclass

from ubefilter.features.settings import FeatureSettings
from ubefilter.features.text import normalised_prefix
from ubefilter.message.headers import strip_subject_tags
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
MAX_SUBJECT_CHARS = 200
MAX_HIDDEN_CHARS = 500
MAX_LINK_HOSTS = 20
MAX_ATTACHMENTS = 10
# With less visible text than this, the alternative that clients pass over is worth a look.
SCANT_CHARS = 200

_HOST = re.compile(r"://(?:[^\s/@]{0,100}@)?([\w.-]{1,100})")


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


def extract(message: Message, settings: FeatureSettings) -> Content:
    text, hidden, links = _body(message, settings.text_chars)
    fields = [field for field in message.fields if field[0] in PRESENCE_COUNTS][:MAX_HEADERS]
    hosts = _HOST.findall(links.lower()) if "://" in links else []
    return Content(
        subject=_subject(message, settings),
        text=text,
        hidden=hidden,
        headers=_headers(message, fields, VALUE_COUNTS),
        form_headers=_headers(message, fields, FORM_COUNTS),
        header_names=[name.decode() for name, _ in fields],
        link_hosts=list(dict.fromkeys(hosts))[:MAX_LINK_HOSTS],
        attachments=[
            normalised_prefix(
                f"{each.media_type} {_ending(each.file_name)}", MAX_VALUE_CHARS
            ).lower()
            for each in message.attachments[:MAX_ATTACHMENTS]
        ],
    )


def _subject(message: Message, settings: FeatureSettings) -> str:
    subject = normalised_prefix(message.header(b"subject"), 2 * MAX_SUBJECT_CHARS)
    for tag in settings.subject_tags:
        subject = subject.replace(normalised_prefix(tag, MAX_SUBJECT_CHARS), "")
    return " ".join(strip_subject_tags(subject).split())[:MAX_SUBJECT_CHARS]


def _headers(
    message: Message, fields: list[tuple[bytes, bytes]], names: frozenset[bytes]
) -> list[tuple[str, str]]:
    return [
        (name.decode(), normalised_prefix(message.decode(value), MAX_VALUE_CHARS))
        for name, value in fields
        if name in names
    ]


def _body(message: Message, length: int) -> tuple[str, str, str]:
    """The visible text, the hidden text, and text that holds the links."""
    text, hidden, links, passed_over = "", [], [], []
    for page in message.pages:
        if len(text) >= length:
            break
        if not page.is_shown:
            passed_over.append(page.visible)
            continue
        hidden.append(page.hidden)
        links += page.links
        # An mbox may have quoted these lines, and not every reader can undo that.
        visible = page.visible.replace(">From ", "From ")
        text = f"{text} {normalised_prefix(visible, length)}".strip()
    if len(text) < SCANT_CHARS:
        hidden += passed_over
    text = text[:length]
    return text, normalised_prefix(" ".join(hidden), MAX_HIDDEN_CHARS), " ".join([*links, text])


def _ending(file_name: str) -> str:
    _, dot, ending = file_name.rpartition(".")
    return dot + ending[:8] if dot else ""
