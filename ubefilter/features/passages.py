"""All of a message's text as short passages that overlap, so that each can be judged alone.

The lengths here are part of model format 2.
"""

from collections.abc import Iterable

import numpy as np

from ubefilter.features.content import Content
from ubefilter.features.schema import encode
from ubefilter.features.settings import FeatureSettings
from ubefilter.features.text import normalised_prefix
from ubefilter.features.tokenizers import Offsets
from ubefilter.message.mime import Message

PASSAGE_TOKENS = 48
MAX_CHARS = 250_000
"""Of visible text, and as many of hidden text."""


def full_text(message: Message, content: Content, settings: FeatureSettings) -> bytes:
    """Hidden text counts too, so a mistake about what is shown loses nothing."""
    pages = message.pages
    visible = content.text
    if len(visible) >= settings.text_chars - 1:
        visible = _joined(page.visible for page in pages if page.is_shown)
    hidden = _joined(page.hidden for page in pages)
    return encode(f"{content.subject}\n{visible} {hidden}".rstrip().lower())


def _joined(texts: Iterable[str]) -> str:
    pieces, room = [], MAX_CHARS
    for text in texts:
        # An mbox may have quoted these lines, and not every reader can undo that.
        if room > 0 and (piece := normalised_prefix(text.replace(">From ", "From "), room)):
            pieces.append(piece)
            room -= len(piece) + 1
    return " ".join(pieces)


def positions(tokens: int) -> Offsets:
    """One row a passage: the positions of its tokens and pairs in the result of `with_pairs`."""
    length = min(tokens, PASSAGE_TOKENS)
    step, last = PASSAGE_TOKENS // 2, tokens - length
    starts = np.arange(0, last + step, step)
    starts[-1] = last
    return 2 * starts[:, None] + np.arange(2 * length - 1)
