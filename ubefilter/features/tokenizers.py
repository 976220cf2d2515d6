"""Ways to cut UTF-8 into 32-bit hashes, with a few array operations for the whole text."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint32]
Offsets = NDArray[np.intp]

TRAIT_COPIES = 12
"""A trait sets this many slots, to hold its own among the hundreds of n-grams beside it."""

# Fibonacci hashing: the high bits of the product are well mixed.
_GOLDEN_32, _GOLDEN_64 = np.uint32(0x9E3779B1), np.uint64(0x9E3779B97F4A7C15)
_PAIR_FACTOR = np.uint32(0x85EBCA6B)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], dtype=np.uint64)
# In UTF-8, a first byte from 0xE2 up starts a symbol or a CJK character: a word by itself.
_IN_WORD = [chr(byte).isalnum() or byte >= 0x80 for byte in range(256)]
_JOINS_NEXT = bytes(_IN_WORD)
_JOINS_LAST = bytes(joins and byte < 0xE2 for byte, joins in enumerate(_IN_WORD))

_NO_DIGITS = re.sub(rb"\d", b"0", bytes(range(256)))
_FOLDED = _NO_DIGITS.lower()
_CLASSES = re.sub(rb"[A-Z]", b"A", re.sub(rb"[a-z]", b"a", _NO_DIGITS[:128])) + b"x" * 128


@dataclass(frozen=True, slots=True)
class Tokenizer:
    hashes: Callable[[bytes], Hashes]
    offsets: Callable[[bytes], Offsets]
    """For explanations: the byte that each hash stands for."""


def _grams(data: bytes) -> Hashes:
    """The four bytes from each byte on, read in place as one number."""
    grams: Hashes = np.ndarray(max(len(data) - 3, 0), "<u4", data, 0, (1,)).copy()
    grams *= _GOLDEN_32
    return grams


def _skeleton(data: bytes) -> Hashes:
    return _mix(np.ndarray(max(len(data) - 7, 0), "<u8", data.translate(_CLASSES), 0, (1,)).copy())


def _run_starts(data: bytes) -> Offsets:
    """Where each run of capitals, of small letters, of digits or of one mark starts."""
    classes = np.frombuffer(b"\0" + data.translate(_CLASSES), np.uint8)
    starts: Offsets = (classes[1:] != classes[:-1]).nonzero()[0]
    return starts


def _runs(data: bytes) -> Hashes:
    return _skeleton(np.frombuffer(data, np.uint8)[_run_starts(data)].tobytes())


def _mix(numbers: NDArray[np.uint64]) -> Hashes:
    numbers *= _GOLDEN_64
    return numbers.view("<u4")[1::2]


def _second_bytes(size: int) -> Callable[[bytes], Offsets]:
    """A gram belongs to its second byte, since its first may be the space before a word."""
    return lambda data: np.arange(1, len(data) - size + 2)


def _word_starts(data: bytes) -> Offsets:
    """Where each word, space or punctuation mark starts; the opening space is passed over."""
    joins_next = np.frombuffer(data.translate(_JOINS_NEXT), np.bool_)
    joins_last = np.frombuffer(data.translate(_JOINS_LAST), np.bool_)
    starts: Offsets = (~(joins_next[:-1] & joins_last[1:])).nonzero()[0] + 1
    return starts


def _words_at(data: bytes, starts: Offsets) -> Hashes:
    """The first eight bytes of each word, which is also a rough stemmer for any language."""
    ahead = np.ndarray(len(data), "<u8", data + bytes(8), 0, (1,))
    words = ahead[starts[:-1]]
    words &= _MASKS.take(starts[1:] - starts[:-1], mode="clip")
    return _mix(words)


def _is_no_space(data: bytes, starts: Offsets) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = np.frombuffer(data, np.uint8)[starts[:-1]] != ord(" ")
    return found


def _tokens(data: bytes) -> Hashes:
    starts = _word_starts(data)
    return _words_at(data, starts)[_is_no_space(data, starts)]


def _token_starts(data: bytes) -> Offsets:
    starts = _word_starts(data)
    return starts[:-1][_is_no_space(data, starts)]


def with_pairs(tokens: Hashes) -> Hashes:
    """The tokens in order, and between each two of them a hash of that pair."""
    both = np.empty(max(2 * len(tokens) - 1, 0), np.uint32)
    both[::2] = tokens
    both[1::2] = (tokens[:-1] * _PAIR_FACTOR ^ tokens[1:] >> 3) * _GOLDEN_32
    return both


@lru_cache(maxsize=1024)
def _copies(trait: bytes) -> bytes:
    return hashlib.shake_128(trait).digest(4 * TRAIT_COPIES)


def _traits(data: bytes) -> Hashes:
    return np.frombuffer(b"".join(map(_copies, data.split())), "<u4")


def _trait_starts(data: bytes) -> Offsets:
    return np.array([trait.start() for trait in re.finditer(rb"\S+", data)]).repeat(TRAIT_COPIES)


GRAMS = Tokenizer(_grams, _second_bytes(4))
WORDS = Tokenizer(
    lambda data: _words_at(data, _word_starts(data)), lambda data: _word_starts(data)[:-1]
)
TOKENS = Tokenizer(_tokens, _token_starts)
"""Words and punctuation marks, without the spaces."""
TOKEN_PAIRS = Tokenizer(
    lambda data: with_pairs(_tokens(data)), lambda data: _token_starts(data).repeat(2)[1:]
)
FOLDED_GRAMS = Tokenizer(lambda data: _grams(data.translate(_FOLDED)), _second_bytes(4))
"""Without letter case, and with all digits alike."""
SKELETON = Tokenizer(_skeleton, _second_bytes(8))
"""Only the pattern of capitals, small letters, digits and marks: the sending software's print."""
RUNS = Tokenizer(_runs, lambda data: _run_starts(data)[1:-6])
"""As SKELETON, whatever the length of each run."""
TRAITS = Tokenizer(_traits, _trait_starts)
