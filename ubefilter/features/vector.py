"""All that the learners see of one message, in a form that can be cached."""

import hashlib
from collections.abc import Mapping

import msgspec
import numpy as np
from msgspec import Struct

from ubefilter.config.limits import Limits
from ubefilter.features.formats import NEWEST
from ubefilter.features.schema import Schema, Slots
from ubefilter.features.settings import FeatureSettings
from ubefilter.features.tokenizers import Hashes
from ubefilter.features.traits.parties import Origin


class Vector(Struct, frozen=True, eq=False):
    slots: Slots
    tokens: Hashes
    """Of all the text, in order, for the guards that score passages."""
    terms: Mapping[str, int]
    statistics: list[float]
    traits: bytes = b""
    """Their numbers in the catalogue."""
    origin: Origin = Origin()

    def encode(self) -> bytes:
        hashed = (self.slots.tobytes(), self.tokens.tobytes())
        return msgspec.msgpack.encode(
            _Encoded(*hashed, dict(self.terms), self.statistics, self.traits, self.origin)
        )

    @classmethod
    def decode(cls, content: bytes) -> "Vector":
        stored = msgspec.msgpack.decode(content, type=_Encoded)
        slots, tokens = np.frombuffer(stored.slots, "<u4"), np.frombuffer(stored.tokens, "<u4")
        return cls(slots, tokens, stored.terms, stored.statistics, stored.traits, stored.origin)


class _Encoded(Struct, array_like=True):
    slots: bytes
    tokens: bytes
    terms: dict[str, int]
    statistics: list[float]
    traits: bytes = b""
    origin: Origin = Origin()


def cache_key(settings: FeatureSettings, limits: Limits, schema: Schema = NEWEST) -> str:
    """Equal for as long as a message gives the same vector. The reader changes with a release."""
    # Slow to import, and scoring has no need of it.
    from importlib.metadata import version

    reading = (limits.message_bytes, limits.header_count, limits.mime_depth, limits.mime_parts)
    inputs = msgspec.json.encode([version("ubefilter"), schema.version, settings, reading])
    return hashlib.sha256(inputs).hexdigest()[:16]
