"""One message's features, each kind worked out when a classifier first asks for it."""

import re
from collections import Counter

from ubefilter.features.content import Content
from ubefilter.features.formats import NEWEST
from ubefilter.features.schema import Schema, Slots, encode
from ubefilter.features.settings import FeatureSettings
from ubefilter.features.terms import count_terms, statistics
from ubefilter.features.tokenizers import TOKEN_PAIRS, TOKENS, Hashes
from ubefilter.features.traits.catalogue import NUMBERS
from ubefilter.features.traits.parties import Origin
from ubefilter.features.traits.profile import Profile, profile
from ubefilter.features.vector import Vector
from ubefilter.lazy import cached_property
from ubefilter.message.mime import Message

_UNPROVEN = re.compile(rb"\sstanding=(?:unverified|dmarc_fail)\s")


class Document:
    def __init__(
        self,
        message: Message,
        settings: FeatureSettings,
        schema: Schema = NEWEST,
        is_unproven: bool | None = None,
    ) -> None:
        """`is_unproven` says that the sender was checked in vain. None asks the stored message."""
        self.settings, self.schema, self.message = settings, schema, message
        fields = schema.choose_fields(message.fields)
        if schema.version < 3:
            self.content = Content(message, fields, settings)
        else:
            is_unproven = _was_unproven(message) if is_unproven is None else is_unproven
            self.content = Content(message, fields, settings, _more_text(message), is_unproven)
        self.texts = schema.texts(self.content)

    @cached_property
    def slots(self) -> Slots:
        return self.schema.slots(self.texts)

    @cached_property
    def full_text(self) -> bytes:
        return encode(f"{self.content.subject}\n{self.content.full_text}".rstrip().lower())

    @cached_property
    def tokens(self) -> Hashes:
        return TOKENS.hashes(self.full_text)

    @cached_property
    def profile(self) -> Profile:
        return profile(self.content, TOKEN_PAIRS.hashes(self.texts["text"]))

    @property
    def traits(self) -> bytes:
        return bytes(map(NUMBERS.__getitem__, self.profile.traits))

    @property
    def origin(self) -> Origin:
        return self.profile.origin

    @cached_property
    def terms(self) -> Counter[str]:
        return count_terms(self.content, self.settings)

    @cached_property
    def statistics(self) -> list[float]:
        return statistics(self.content)

    @property
    def vector(self) -> Vector:
        parts = self.slots, self.tokens, self.terms, self.statistics
        if self.schema.version < 3:
            return Vector(*parts)
        return Vector(*parts, self.traits, self.origin)


def _more_text(message: Message) -> str:
    """The text of PDFs, and alt text wherever the reader has set it aside."""
    alt = [page.hidden for page in message.pages if page.is_alt]
    return " ".join([message.attached.text, *alt]).strip()


def _was_unproven(message: Message) -> bool:
    """Any status field counts, so a sender who writes one gains nothing."""
    return any(map(_UNPROVEN.search, message.values(b"x-ubefilter-status", b"x-spam-status")))
