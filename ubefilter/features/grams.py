"""A message as hashed character n-grams and words, in one vector of several views.

Each view has its own range of the vector and is weighed on its own, so a long body can't
drown the headers, and hidden text can't dilute what is visible.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.content import Content
from ubefilter.features.terms import shape

Slots = NDArray[np.uint32]
Offsets = NDArray[np.intp]

GRAM_BYTES = 4
_WORD_BYTES = 8
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(_WORD_BYTES + 1)], dtype=np.uint64)

# In UTF-8, a first byte from 0xE2 up starts a symbol or a CJK character: a word by itself.
_IN_WORD = [chr(byte).isalnum() or byte >= 0x80 for byte in range(256)]
_JOINS_NEXT = bytes(_IN_WORD)
_JOINS_LAST = bytes(joins and byte < 0xE2 for byte, joins in enumerate(_IN_WORD))


def _grams(data: bytes) -> NDArray[np.uint64]:
    """The gram that starts at each byte, read in place as one number."""
    count = max(len(data) - GRAM_BYTES + 1, 0)
    return np.ndarray(count, "<u4", data, strides=(1,)).astype(np.uint64)


def _word_starts(data: bytes) -> Offsets:
    """Where each word, space or punctuation mark starts; the opening space is passed over."""
    joins_next = np.frombuffer(data.translate(_JOINS_NEXT), np.bool_)
    joins_last = np.frombuffer(data.translate(_JOINS_LAST), np.bool_)
    starts: Offsets = (~(joins_next[:-1] & joins_last[1:])).nonzero()[0] + 1
    return starts


def _words(data: bytes) -> NDArray[np.uint64]:
    """The first eight bytes of each word, which is also a rough stemmer for any language."""
    starts = _word_starts(data)
    ahead = np.ndarray(len(data), "<u8", data + bytes(_WORD_BYTES), strides=(1,))
    words: NDArray[np.uint64] = ahead[starts[:-1]]
    words &= _MASKS.take(starts[1:] - starts[:-1], mode="clip")
    return words


@dataclass(frozen=True, slots=True)
class View:
    name: str
    source: str
    """The key of its text in `sources`."""
    cut: Callable[[bytes], NDArray[np.uint64]]
    bits: int
    accuses_only: bool = False
    """It may raise a score but never lower it, since padding there costs a spammer nothing."""


VIEWS = (
    View("grams", "text", _grams, 19),
    View("words", "text", _words, 18),
    View("subject", "subject", _grams, 16),
    View("headers", "headers", _grams, 18),
    View("hidden", "hidden", _grams, 16, accuses_only=True),
)
BOUNDS = np.array([0, *accumulate(1 << view.bits for view in VIEWS)], dtype=np.uint32)
"""View `n` has the slots from `BOUNDS[n]` up to `BOUNDS[n + 1]`."""
WIDTH = int(BOUNDS[-1])


def sources(content: Content) -> dict[str, bytes]:
    """The lower-case UTF-8 that the views are cut from, one header to a line."""
    lines = [f"{name}:{value}" for name, value in content.headers]
    for name, values in (
        ("fields", content.header_names),
        ("links", content.link_hosts),
        ("attachments", content.attachments),
        ("shape", shape(content)),
    ):
        if values:
            lines.append(f"{name}:{' '.join(values)}")
    texts = {
        "text": f"{content.subject}\n{content.text}",
        "subject": content.subject,
        "headers": "\n".join(lines),
        "hidden": content.hidden,
    }
    return {
        key: f" {text.lower()} ".encode(errors="replace") if text else b""
        for key, text in texts.items()
    }


def _hash(data: bytes, number: int) -> NDArray[np.uint64]:
    view = VIEWS[number]
    values = view.cut(data)
    values *= _GOLDEN
    values >>= np.uint64(64 - view.bits)
    values += BOUNDS[number]
    return values


def hash_content(content: Content) -> Slots:
    """The slots that the message sets, each once, in order."""
    texts = sources(content)
    hashed = [_hash(texts[view.source], n) for n, view in enumerate(VIEWS) if texts[view.source]]
    slots = np.concatenate(hashed, dtype=np.uint32, casting="unsafe")
    slots.sort()
    is_first = np.empty(len(slots), np.bool_)
    is_first[0] = True
    np.not_equal(slots[1:], slots[:-1], out=is_first[1:])
    return slots.compress(is_first)


def locate(content: Content) -> Iterator[tuple[int, NDArray[np.uint64], Offsets]]:
    """For explanations: each view's number, its slots, and the byte that each stands for."""
    texts = sources(content)
    for number, view in enumerate(VIEWS):
        if data := texts[view.source]:
            slots = _hash(data, number)
            is_words = view.cut is _words
            # A gram belongs to its second byte, since its first may be the space before a word.
            at = _word_starts(data)[:-1] if is_words else np.arange(len(slots)) + 1
            yield number, slots, at
