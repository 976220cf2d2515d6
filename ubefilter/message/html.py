"""An HTML part as its reader sees it: the visible text apart from the hidden."""

from dataclasses import dataclass

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from ubefilter.message.hidden_text import remove_hidden
from ubefilter.message.html_limits import Allowance, tame

MAX_LINKS = 100
_NEVER_SHOWN = ["style", "script", "title", "iframe", "noembed", "noframes", "datalist"]


@dataclass(frozen=True, slots=True)
class Page:
    """One text part, as a client would show it. White space is left as it came."""

    visible: str
    hidden: str
    links: list[str]
    """The targets of HTML links and images. A link that is written out stays in the text."""
    is_shown: bool = True
    """False for a part that most clients pass over, such as the plain twin of an HTML part."""


def read_html(html: str, allowance: Allowance) -> Page:
    max_restyled = 2 * allowance.max_tags
    tree = LexborHTMLParser(tame(html, allowance), options=LexborDocumentOptions.WO_EVENTS)
    sheets = [node.text(deep=False) for node in tree.tags("style")]
    tree.strip_tags(_NEVER_SHOWN, recursive=True)
    body = tree.body
    if body is None:
        return Page("", "", [])
    hidden = remove_hidden(body, sheets, max_restyled)
    links = [
        node.attrs.get("href") or node.attrs.get("src") or ""
        for node in body.css("[href],[src]")[:MAX_LINKS]
    ]
    return Page(body.text(), " ".join(hidden), links)
