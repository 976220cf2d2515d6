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


class Vector(Struct, frozen=True, eq=False):
    slots: Slots
    tokens: Hashes
    """Of all the text, in order, for its passages."""
    terms: Mapping[str, int]
    statistics: list[float]

    def encode(self) -> bytes:
        hashed = (self.slots.tobytes(), self.tokens.tobytes())
        return msgspec.msgpack.encode([*hashed, dict(self.terms), self.statistics])

    @classmethod
    def decode(cls, content: bytes) -> "Vector":
        kinds = tuple[bytes, bytes, dict[str, int], list[float]]
        slots, tokens, terms, statistics = msgspec.msgpack.decode(content, type=kinds)
        return cls(np.frombuffer(slots, "<u4"), np.frombuffer(tokens, "<u4"), terms, statistics)


def cache_key(settings: FeatureSettings, limits: Limits, schema: Schema = NEWEST) -> str:
    """Equal for as long as a message gives the same vector. The reader changes with a release."""
    # Slow to import, and scoring has no need of it.
    from importlib.metadata import version

    reading = (limits.message_bytes, limits.header_count, limits.mime_depth, limits.mime_parts)
    inputs = msgspec.json.encode([version("ubefilter"), schema.version, settings, reading])
    return hashlib.sha256(inputs).hexdigest()[:16]
