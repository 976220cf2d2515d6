"""All that the learners see of one message, in a form that can be cached."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version

import msgspec
import numpy as np

from ubefilter.config.limits import Limits
from ubefilter.features.grams import Slots
from ubefilter.features.settings import FeatureSettings


@dataclass(frozen=True, eq=False, slots=True)
class Vector:
    slots: Slots
    terms: Mapping[str, int]
    statistics: list[float]

    def encode(self) -> bytes:
        return msgspec.msgpack.encode([self.slots.tobytes(), dict(self.terms), self.statistics])

    @classmethod
    def decode(cls, content: bytes) -> "Vector":
        kinds = tuple[bytes, dict[str, int], list[float]]
        slots, terms, statistics = msgspec.msgpack.decode(content, type=kinds)
        return cls(np.frombuffer(slots, np.uint32), terms, statistics)


def cache_key(settings: FeatureSettings, limits: Limits) -> str:
    """Equal for as long as a message gives the same vector. The reader changes with a release."""
    reading = (limits.message_bytes, limits.header_count, limits.mime_depth, limits.mime_parts)
    inputs = msgspec.json.encode([version("ubefilter"), settings, reading])
    return hashlib.sha256(inputs).hexdigest()[:16]
