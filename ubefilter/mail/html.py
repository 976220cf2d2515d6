"""An HTML part as its reader sees it: the visible text apart from the hidden."""

import re
from dataclasses import dataclass

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from ubefilter.mail.hiding import remove_hidden

MAX_TAGS = 8000
MAX_LINKS = 100
# HTML5 parsing copies every open formatting element into each new paragraph, which is
# quadratic. Where that could make more copies than this, they become spans, which are not copied.
MAX_COPIES = 40_000

_FORMATTING = r"(?:a|b(?:ig)?|code|em|font|i|nobr|s(?:mall|trike|trong)?|tt|u)(?=[\s/>])"
_OPENS_FORMATTING = re.compile(f"<{_FORMATTING}", re.IGNORECASE | re.ASCII)
_CLOSES_FORMATTING = re.compile(f"</{_FORMATTING}", re.IGNORECASE | re.ASCII)
_BLOCK = re.compile(
    r"<(?=br|div|/div|p\b|/p\b|t[dh]\b|li\b|/?h\d|hr|option)", re.IGNORECASE | re.ASCII
)
# The parser compares each attribute of a tag with all the earlier ones, so a long part is
# read only up to the first tag that has hundreds.
_UNCROWDED = re.compile(
    r"""(?:[^<]++|<!--.*?(?:-->|\Z)|<(?!/?[a-zA-Z])
        |<(?>[^\s/>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?|[\s/]++){1,999}+>)*+""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class Page:
    visible: str
    hidden: str
    links: list[str]
    tags: int


def read_html(html: str, max_tags: int = MAX_TAGS) -> Page:
    tags = html.count("<")
    spaced = _BLOCK.sub(" <", _tame(html, tags, max_tags))
    tree = LexborHTMLParser(spaced, options=LexborDocumentOptions.WO_EVENTS)
    sheets = [node.text() for node in tree.tags("style")]
    tree.strip_tags(["style", "script"], recursive=True)
    body = tree.body
    if body is None:
        return Page("", "", [], tags)
    hidden = remove_hidden(body, sheets)
    links = [
        node.attrs.get("href") or node.attrs.get("src") or ""
        for node in body.css("[href],[src]")[:MAX_LINKS]
    ]
    return Page(body.text(), " ".join(hidden), links, tags)


def _tame(html: str, tags: int, max_tags: int) -> str:
    """The part cut and rewritten so that parsing it takes bounded time."""
    if tags > max_tags:
        html = "<".join(html.split("<", max_tags + 1)[:-1])
    if len(html) > 50_000 and (uncrowded := _UNCROWDED.match(html)):
        html = uncrowded[0]
    if tags * tags > MAX_COPIES:
        spans, formatting = _OPENS_FORMATTING.subn("<span", html)
        if formatting * tags > MAX_COPIES:
            return _CLOSES_FORMATTING.sub("</span", spans)
    return html
