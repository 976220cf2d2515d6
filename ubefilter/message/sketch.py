"""A few bytes that tell how alike two messages' texts are, whatever the model's schema.

It is a MinHash with one permutation (Li, Owen and Zhang, 2012). Two sketches agree in about the
share of their bytes that the texts have in common. The store keeps sketches, so a change here is
a change of its format.
"""

import re
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ubefilter.message.headers import strip_subject_tags
from ubefilter.message.pages import Page

SKETCH_BYTES = 64
TEXT_CHARS = 2000
MIN_TEXT_BYTES = 60
"""A shorter text, such as "see attached", is like too many others to name a campaign."""

# Copies of one campaign differ in their numbers and in the tails of their links.
_TAIL = re.compile(r"[/?=@][^ ]{1,500}+")
_NUMBER = re.compile(r"\d++")
_ASCII = bytes(range(128))
_OTHER_DIGIT_STARTS = frozenset(b"\xd9\xdb\xdf\xe0\xe1\xea\xef\xf0")
_GRAM_BYTES = 8
# Arrays, since numpy would turn a plain number into one at every use.
_ODD, _MIXING_SHIFT = np.array(0x9E3779B97F4A7C15, np.uint64), np.array(29, np.uint64)
_U64 = np.dtype("<u8")
_EDGES = np.arange(SKETCH_BYTES, dtype=np.uint64) << np.uint64(58)

Hash = TypeVar("Hash", bound=np.integer)


def min_hashes(ascending: NDArray[Hash], edges: NDArray[Hash]) -> NDArray[Hash]:
    """The least in each bin. An empty bin borrows from the next, so short texts compare fairly."""
    return ascending.take(ascending.searchsorted(edges), mode="wrap")


def sketch(subject: str, pages: list[Page]) -> bytes:
    """Empty if there is too little text."""
    shown = [page.visible[: 20 * TEXT_CHARS] for page in pages[:5] if page.is_shown]
    whole = " ".join([strip_subject_tags(subject[:200]), *shown])
    # Splitting all of a long text would take longer than the rest.
    for length in (TEXT_CHARS * 5 // 4, TEXT_CHARS * 4, len(whole)):
        if len(words := " ".join(whole[:length].split())) >= TEXT_CHARS or length >= len(whole):
            break
    text = _without_numbers(_TAIL.sub("", words[:TEXT_CHARS].lower()))
    if len(text) < MIN_TEXT_BYTES:
        return b""
    hashes = np.ndarray(len(text) - _GRAM_BYTES + 1, _U64, text, 0, (1,)).copy()
    hashes *= _ODD
    hashes ^= hashes >> _MIXING_SHIFT
    hashes *= _ODD
    hashes.sort()
    return min_hashes(hashes, _EDGES).tobytes()[4::8]


def _without_numbers(text: str) -> bytes:
    data = text.encode(errors="replace").translate(None, b"0123456789")
    # The pattern is slow, and only these bytes start a digit of another script.
    if not _OTHER_DIGIT_STARTS.isdisjoint(data.translate(None, _ASCII)):
        return _NUMBER.sub("", text).encode(errors="replace")
    return data
