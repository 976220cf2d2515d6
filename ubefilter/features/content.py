"""What counts in a message: the parts that its sender wrote, as normalised text."""

import re
from collections.abc import Iterable

from ubefilter.features.settings import FeatureSettings
from ubefilter.features.text import normalised_prefix
from ubefilter.features.traits import links
from ubefilter.features.traits.parties import NOBODY, Party, party
from ubefilter.lazy import cached_property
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
MAX_PARTY_BYTES = 32 * 1024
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


class Content:
    """What only some formats or learners need is worked out when it is asked for."""

    def __init__(
        self,
        message: Message,
        fields: list[Field],
        settings: FeatureSettings,
        more_text: str = "",
        is_unproven: bool = False,
    ) -> None:
        """`more_text` counts as if it followed the visible text."""
        self.message, self._more_text, self.is_unproven = message, more_text, is_unproven
        self.fields = [field for field in fields if field[0] in PRESENCE_COUNTS][:MAX_HEADERS]
        self.first_fields = dict(reversed(self.fields))
        self.subject = _subject(message, settings)
        self.text, self.hidden, self._pages_read = _body(message, settings.text_chars)
        """`text` is the start of what the reader sees."""
        if more_text and len(self.text) < settings.text_chars:
            more = normalised_prefix(more_text, settings.text_chars)
            self.text = f"{self.text} {more}".strip()[: settings.text_chars]
        self._length = settings.text_chars

    @cached_property
    def whole_text(self) -> str:
        """All that the reader sees."""
        if len(self.text) < self._length - 1:
            return self.text
        shown = [*(page.visible for page in self.message.pages if page.is_shown), self._more_text]
        return _normalised(shown, max(self._length, MAX_FULL_CHARS))

    @cached_property
    def full_text(self) -> str:
        """All of the body. Hidden text counts too, so a mistake about what shows loses nothing."""
        hidden = _normalised([page.hidden for page in self.message.pages], MAX_FULL_CHARS)
        return f"{self.whole_text} {hidden}"

    @cached_property
    def sender(self) -> Party:
        return self.party(b"from")

    def party(self, name: bytes) -> Party:
        value = self.first_fields.get(name)
        return party(self.message.decode(value, MAX_PARTY_BYTES)) if value else NOBODY

    @cached_property
    def targets(self) -> list[str]:
        return links.targets(self.message, lambda: self.whole_text)

    @cached_property
    def target_hosts(self) -> list[str]:
        return links.hosts(self.targets)

    @cached_property
    def headers(self) -> list[tuple[str, str]]:
        return self._decoded(VALUE_COUNTS)

    @cached_property
    def form_headers(self) -> list[tuple[str, str]]:
        """Those of which only the form counts."""
        return self._decoded(FORM_COUNTS)

    @property
    def header_names(self) -> list[str]:
        return [name.decode() for name, _ in self.fields]

    @cached_property
    def link_hosts(self) -> list[str]:
        """Unlike `target_hosts`, also those of images."""
        pages = self.message.pages[: self._pages_read]
        text = " ".join([*(link for page in pages for link in page.links[:MAX_LINKS]), self.text])
        hosts = _HOST.findall(text.lower()) if "://" in text else []
        return list(dict.fromkeys(hosts))[:MAX_LINK_HOSTS]

    @property
    def attachments(self) -> list[str]:
        """Media types, and the endings of file names."""
        return [
            normalised_prefix(
                f"{each.media_type} {_ending(each.file_name)}", MAX_VALUE_CHARS
            ).lower()
            for each in self.message.attachments[:MAX_ATTACHMENTS]
        ]

    @cached_property
    def origins(self) -> dict[str, str]:
        """The first From, Reply-To and Message-Id, at a length that reaches their hosts."""
        origins = {name: value for name, value in reversed(self.headers) if name in _ORIGINS}
        for name, value in origins.items():
            if len(value) == MAX_VALUE_CHARS:
                whole = self.message.decode(self.first_fields[name.encode()])
                origins[name] = normalised_prefix(whole, MAX_ORIGIN_CHARS)
        return origins

    @property
    def signers(self) -> list[str]:
        """The domains that DKIM signatures name. None is verified."""
        return [
            signer[1].decode().lower()
            for name, value in self.fields
            if name == b"dkim-signature" and (signer := _SIGNER.search(b";" + value))
        ]

    def _decoded(self, names: frozenset[bytes]) -> list[tuple[str, str]]:
        return [
            (name.decode(), normalised_prefix(self.message.decode(value), MAX_VALUE_CHARS))
            for name, value in self.fields
            if name in names
        ]


def _subject(message: Message, settings: FeatureSettings) -> str:
    subject = normalised_prefix(message.header(b"subject"), 2 * MAX_SUBJECT_CHARS)
    for tag in settings.subject_tags:
        subject = subject.replace(normalised_prefix(tag, MAX_SUBJECT_CHARS), "")
    return " ".join(strip_subject_tags(subject).split())[:MAX_SUBJECT_CHARS]


def _body(message: Message, length: int) -> tuple[str, str, int]:
    """The start of the visible text and of the hidden, and how many pages they took."""
    text, hidden, count = "", "", 0
    for page in message.pages:
        if not page.is_shown or len(text) >= length:
            break
        text = _extended(text, _piece(page.visible, length + 1), length)
        if page.hidden:
            more = _piece(page.hidden, MAX_HIDDEN_CHARS + 2)
            hidden = _extended(hidden, more, MAX_HIDDEN_CHARS + 1)
        count += 1
    if len(text) < SCANT_CHARS:
        for page in message.pages:
            if not page.is_shown:
                passed_over = normalised_prefix(page.visible, MAX_HIDDEN_CHARS + 1)
                hidden = _extended(hidden, passed_over, MAX_HIDDEN_CHARS + 1)
    return text[:length], hidden[:MAX_HIDDEN_CHARS], count


def _normalised(texts: Iterable[str], room: int) -> str:
    pieces = []
    for text in texts:
        if text and room > 0 and (piece := _piece(text, room)):
            pieces.append(piece)
            room -= len(piece) + 1
    return " ".join(pieces)


def _piece(text: str, length: int) -> str:
    # An mbox may have quoted these lines, and not every reader can undo that.
    return normalised_prefix(text.replace(">From ", "From "), length)


def _extended(text: str, more: str, length: int) -> str:
    return f"{text} {more[:length]}".strip() if more and len(text) < length else text


def _ending(file_name: str) -> str:
    _, dot, ending = file_name.rpartition(".")
    return dot + ending[:8] if dot else ""
