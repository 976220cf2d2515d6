"""A message as hashed character n-grams and words, in one vector of several views.

Each view has its own range of the vector and is weighed on its own, so a long body can't
drown the headers, and hidden text can't dilute what is visible.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.content import Content
from ubefilter.features.shape import shape
from ubefilter.features.tokenizers import (
    FOLDED_GRAMS,
    GRAMS,
    SKELETON,
    TRAITS,
    WORDS,
    Cut,
    Offsets,
)

Slots = NDArray[np.uint32]

OPENING_BYTES = 400


@dataclass(frozen=True, slots=True)
class View:
    name: str
    bits: int
    cuts: dict[str, Cut]
    """By the key of the text in `sources`."""
    length: int | None = None
    """How many bytes of that text it reads."""
    accuses_only: bool = False
    """It may raise a score but never lower it, since padding there costs a spammer nothing."""


VIEWS = (
    View("grams", 19, {"text": GRAMS}),
    View("words", 18, {"text": WORDS}),
    View("opening", 17, {"text": GRAMS}, length=OPENING_BYTES),
    View("headers", 18, {"headers": FOLDED_GRAMS}),
    View("form", 17, {"form": SKELETON, "shape": TRAITS}),
    View("hidden", 16, {"hidden": GRAMS}, accuses_only=True),
)
BOUNDS = np.array([0, *accumulate(1 << view.bits for view in VIEWS)], dtype=np.uint32)
"""View `n` has the slots from `BOUNDS[n]` up to `BOUNDS[n + 1]`."""
WIDTH = int(BOUNDS[-1])

_PLACES = [
    (number, source, cut, view.length, np.uint32(32 - view.bits), BOUNDS[number])
    for number, view in enumerate(VIEWS)
    for source, cut in view.cuts.items()
]


def sources(content: Content) -> dict[str, bytes]:
    """The UTF-8 that the views are cut from, one header to a line."""
    headers = [f"{name}:{value}" for name, value in content.headers]
    form = headers + [f"{name}:{value}" for name, value in content.form_headers]
    for name, values in (("links", content.link_hosts), ("attachments", content.attachments)):
        if values:
            headers.append(f"{name}:{' '.join(values)}")
    texts = {
        "text": f"{content.subject}\n{content.text}".lower(),
        "headers": "\n".join(headers),
        "form": "\n".join(form),
        "shape": " ".join(shape(content)),
        "hidden": content.hidden.lower(),
    }
    return {key: f" {text} ".encode(errors="replace") for key, text in texts.items() if text}


def _hashed(texts: dict[str, bytes]) -> Iterator[Slots]:
    for _, source, cut, length, shift, first in _PLACES:
        if source in texts:
            slots = cut.hashes(texts[source][:length]) >> shift
            slots += first
            yield slots


def hash_content(content: Content) -> Slots:
    """The slots that the message sets, each once, in order."""
    slots = np.concatenate(list(_hashed(sources(content))))
    slots.sort()
    is_first = np.empty(len(slots), np.bool_)
    is_first[0] = True
    np.not_equal(slots[1:], slots[:-1], out=is_first[1:])
    return slots.compress(is_first)


def locate(texts: dict[str, bytes]) -> Iterator[tuple[int, str, Slots, Offsets]]:
    """For explanations: a view's number, a source, its slots, and the byte of each."""
    places = [place for place in _PLACES if place[1] in texts]
    for (number, source, cut, length, _, _), slots in zip(places, _hashed(texts), strict=True):
        yield number, source, slots, cut.offsets(texts[source][:length])
