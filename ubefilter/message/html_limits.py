"""Cutting and rewriting HTML so that parsing it takes bounded time and memory.

Whether a "<" opens a tag depends on comments, scripts and more, so each is taken for one.
"""

import re
from dataclasses import dataclass

MAX_TAGS = 8000
SPARE_TAGS = 400
"""What a part may have when those before it have used up the rest."""


@dataclass(slots=True)
class Allowance:
    """What is left for a message's HTML parts, which share it."""

    tags: int = MAX_TAGS
    unchecked_chars: int = 50_000
    """So little can't hold enough attributes to matter."""
    odd_attributes: int = 3000
    copies: int = 40_000
    copied_chars: int = 32_000_000

    @property
    def max_tags(self) -> int:
        return max(self.tags, SPARE_TAGS)


def _attribute(but: str = "") -> str:
    """One attribute as HTML5 reads it, if none of its characters is `but`."""
    space = r"\t\n\f\r "
    value = rf""" "[^"{but}]*+(?:"|\Z) | '[^'{but}]*+(?:'|\Z) | (?!["'])[^{space}>{but}]*+ """
    return rf"""(?>[{space}/]*+ [^{space}/>{but}][^{space}/>={but}]*+ [{space}]*+
        (?:=[{space}]*+(?:{value})|(?!=)))"""


_END = r"[\t\n\f\r /]*+(?:>|\Z)"
_FLAGS = re.IGNORECASE | re.ASCII
_NAME = re.compile(r"[^\t\n\f\r />]*+")
_ATTRIBUTE = re.compile(_attribute(), re.VERBOSE)
_FEW_ATTRIBUTES = re.compile(rf"{_attribute()}{{0,12}}{_END}", re.VERBOSE)
# Every <html> and <body> adds its attributes to the first.
_ODD_TAG = re.compile(
    rf"""<(?=/?[a-zA-Z])(?:(?=(?i:html|body))
        |(?!/?[^\t\n\f\r /><]++{_attribute("<")}{{0,30}}{_END}))/?""",
    re.VERBOSE,
)
_FORMATTING = r"(?:a|b(?:ig)?|code|em|font|i|nobr|s(?:mall|trike|trong)?|tt|u)(?=[\s/>])"
_OPENS_FORMATTING = re.compile(f"<{_FORMATTING}", _FLAGS)
_CLOSES_FORMATTING = re.compile(f"</{_FORMATTING}", _FLAGS)
_BLOCK = re.compile(r"<(?=br|div|/div|p\b|/p\b|t[dh]\b|li\b|/?h\d|hr|option)", _FLAGS)


def tame(html: str, allowance: Allowance) -> str:
    """The part as it is to be parsed, with a space before each block to part its words."""
    tags, max_tags = html.count("<"), allowance.max_tags
    allowance.tags -= tags
    if tags > max_tags:
        html = "<".join(html.split("<", max_tags + 1)[:-1])
    allowance.unchecked_chars -= len(html)
    html = _BLOCK.sub(" <", html)
    if allowance.unchecked_chars < 0:
        html = _until_crowded(html, allowance)
    if not _may_copy(html, tags, allowance):
        html = _CLOSES_FORMATTING.sub("</span", _OPENS_FORMATTING.sub("<span", html))
    return html


def _until_crowded(html: str, allowance: Allowance) -> str:
    """The parser compares each attribute of an element with all the earlier ones."""
    for tag in _ODD_TAG.finditer(html):
        piece = _NAME.match(html, tag.end())
        while piece:
            # Odd tags can overlap, so reading a long piece has its price too.
            allowance.odd_attributes -= 1 + len(piece[0]) // 5000
            if allowance.odd_attributes < 0:
                return html[: tag.start()]
            piece = _ATTRIBUTE.match(html, piece.end())
    return html


def _may_copy(html: str, tags: int, allowance: Allowance) -> bool:
    """HTML5 copies each open formatting element into each new paragraph. Spans are not copied."""
    ends = [tag.end() for tag in _OPENS_FORMATTING.finditer(html)]
    copies, chars = len(ends) * tags, 0
    if copies > allowance.copies:
        return False
    for end in ends:
        attributes = _FEW_ATTRIBUTES.match(html, end)
        if attributes is None:
            return False
        chars += (attributes.end() - end) * tags
        if chars > allowance.copied_chars:
            return False
    allowance.copies -= copies
    allowance.copied_chars -= chars
    return True
