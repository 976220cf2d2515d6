"""Ways to change what a filter reads in a message, but not what its reader sees."""

import html
import re
import textwrap
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from itertools import cycle

from benchmarks.letter import Letter

Disguise = Callable[[Letter, str], Letter]
"""From a spam, and good text to hide in it."""

ZERO_WIDTH = "\u200b\u200c\u200d\u2060\ufeff"
_HIDING_PLACES = {
    "display:none": '<div style="display:none">%s</div>',
    "style sheet class": '<style>.note { display: none }</style><div class="note">%s</div>',
    "white on white": '<div style="background-color:#ffffff"><font color="#ffffff">%s</font></div>',
    "tiny font": '<div style="font-size:1px">%s</div>',
    "off screen": '<div style="position:absolute;left:-9999px">%s</div>',
    "HTML comment": "<!-- %s -->",
}
_BODY_START = re.compile(r"<body\b[^>]*>", re.IGNORECASE)
_BODY_END = re.compile(r"</body\s*>|\Z", re.IGNORECASE)
_WITHIN_WORD = re.compile(r"(?<=\w)(?=\w)")


def _hide(place: str, before: bool, spam: Letter, good_text: str) -> Letter:
    found = (_BODY_START if before else _BODY_END).search(spam.markup)
    at = 0 if found is None else found.end() if before else found.start()
    padding = place % html.escape(_lines(good_text), quote=False)
    return replace(spam, markup=spam.markup[:at] + padding + spam.markup[at:])


@lru_cache(maxsize=1)
def _lines(text: str) -> str:
    return textwrap.fill(text, 76, break_on_hyphens=False)


def _break_words(text: str) -> str:
    marks = cycle(ZERO_WIDTH)
    return _WITHIN_WORD.sub(lambda _: next(marks), text)


DISGUISES: dict[str, Disguise] = {
    **{
        f"{name}, {side}": partial(_hide, place, side == "before")
        for name, place in _HIDING_PLACES.items()
        for side in ("before", "after")
    },
    "unshown text/plain alternative": lambda spam, good: replace(spam, plain=_lines(good)),
    "zero-width characters in the text": lambda spam, _: spam.reworded(_break_words, False),
    "zero-width characters in text and subject": lambda spam, _: spam.reworded(_break_words, True),
}
