"""What a piece of CSS does to the visibility of text."""

import re
from functools import lru_cache
from typing import NamedTuple

Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)
# A background that we can't judge, such as an image. No text colour is close to it.
UNKNOWN: Colour = (-999, -999, -999)

MAX_STYLE_CHARS = 1000
_NAMED = {
    "white": WHITE,
    "snow": WHITE,
    "ivory": WHITE,
    "ghostwhite": WHITE,
    "whitesmoke": (245, 245, 245),
    "black": (0, 0, 0),
}
_HEX = re.compile(r"#?([0-9a-f]{6}|[0-9a-f]{3})\b")
_RGB = re.compile(r"rgba?\((\d{1,3}),(\d{1,3}),(\d{1,3})")
_COMMENT = re.compile(r"/\*.*?(?:\*/|$)")
_ZERO = r"(?:0*\.)?0+[a-z%]*(?:;|$)"
_GONE = re.compile(
    rf";(?:display:none|visibility:(?:hidden|collapse)|opacity:(?:{_ZERO}|0?\.0)"
    r"|color:(?:transparent|rgba\(\d+,\d+,\d+,0\))"
    r"|(?:left|top|text-indent|margin-left|margin-top):-\d{3,})"
)
_FLAT = re.compile(rf";(?:max-)?(?:height|width):(?:{_ZERO}|1px)")
_SIZE = re.compile(r";font(?:-size)?:([^;]+)")
_TINY = re.compile(rf"{_ZERO}|0/|(?:[012](?:\.\d+)?|\.\d+)p[xt]|0?\.[01]\d*r?em|1?\d%")
_COLOUR = re.compile(r";color:([^;]+)")
_BACKGROUND = re.compile(r";background(?:-color|-image)?:(?!transparent|none)([^;]+)")


class Style(NamedTuple):
    """None means that the element inherits that property."""

    is_gone: bool
    is_tiny: bool | None
    colour: Colour | None
    background: Colour | None


def parse_style(css: str) -> Style:
    # Cut first, since the cache keeps its keys for as long as a daemon runs.
    return _parse_style(css[:MAX_STYLE_CHARS])


@lru_cache(maxsize=1024)
def _parse_style(css: str) -> Style:
    css = ";" + "".join(css.lower().split()).replace("!important", "")
    if "/*" in css:
        css = _COMMENT.sub("", css)
    size, colour, background = _SIZE.search(css), _COLOUR.search(css), _BACKGROUND.search(css)
    return Style(
        bool(_GONE.search(css) or ("overflow:hidden" in css and _FLAT.search(css))),
        bool(_TINY.match(size[1])) if size else None,
        parse_colour(colour[1]) if colour else None,
        parse_colour(background[1]) if background else None,
    )


@lru_cache(maxsize=256)
def parse_colour(value: str) -> Colour:
    value = value.strip().lower()
    if rgb := _RGB.match(value):
        return int(rgb[1]), int(rgb[2]), int(rgb[3])
    if found := _HEX.match(value):
        digits = found[1] if len(found[1]) == 6 else "".join(2 * digit for digit in found[1])
        red, green, blue = bytes.fromhex(digits)
        return red, green, blue
    return _NAMED.get(value, UNKNOWN)


def blends_in(colour: Colour, background: Colour) -> bool:
    red, green, blue = background
    distance = abs(colour[0] - red) + abs(colour[1] - green) + abs(colour[2] - blue)
    return distance <= 36 and colour != UNKNOWN
