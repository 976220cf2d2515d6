"""A message's text as mail clients show it."""

from collections.abc import Iterator

from msgspec import Struct

from ubefilter.budget import Budget, Stage
from ubefilter.message.direction import count_controls, in_reading_order
from ubefilter.message.links import unwrap_links
from ubefilter.message.text_parts import Role, TextPart

MAX_PAGE_CHARS = 512 * 1024
MAX_ANCHORS = 100
MAX_DIRECTION_CONTROLS = 10_000
MAX_ALT_CHARS = 2000
SCANT_CHARS = 200
"""Alt text counts as visible only in a message with less other text than this. Most readers see
the images instead, so beside more text it would be padding that costs a spammer nothing."""


class Page(Struct):
    """One text part, or a stretch of a very long one. White space is left as it came."""

    visible: str = ""
    hidden: str = ""
    links: list[str] = []
    """The targets of HTML links and images. A link that is written out stays in the text."""
    is_shown: bool = True
    """False for the plain twin of an HTML part and the like, whose text is in `visible`, and for
    what few clients would show at all, whose text is in `hidden`."""
    is_html: bool = True
    is_alt: bool = False
    """Images' alt text stands apart and last, so that it splits no word and crowds none out."""
    rewritten_links: list[str] = []
    """Links to a security gateway as they came. The text and `links` have their targets."""
    anchors: list[tuple[str, str]] = []
    """The text and the target of the first links."""
    image_count: int = 0
    data_uris: list[str] = []


_Pages = Iterator[tuple[TextPart, Page]]


def render(parts: list[TextPart], budget: Budget) -> list[Page]:
    pages, alt = [], []
    rewritten: list[str] = []
    for part, page in _in_reading_order(_pages(parts, budget), budget):
        before = len(rewritten)
        page.visible = unwrap_links(page.visible, rewritten)
        page.hidden = unwrap_links(page.hidden, rewritten)
        if page.links:
            page.links = unwrap_links("\n".join(page.links), rewritten).split("\n")
        if len(rewritten) > before:
            page.rewritten_links = rewritten[before:]
            page.anchors = [(text, unwrap_links(target, [])) for text, target in page.anchors]
        if part.role in (Role.FALLBACK, Role.STRAY) and page.is_shown:
            page.visible, page.hidden = "", f"{page.visible} {page.hidden}"
        page.is_shown &= part.is_shown
        if page.is_alt and page.is_shown:
            alt.append(page.visible)
        else:
            pages.append(page)
    if alt:
        pages += _alt_pages(" ".join(alt), pages)
    return sorted(pages, key=lambda page: not page.is_shown)


def _alt_pages(alt: str, others: list[Page]) -> Iterator[Page]:
    """What does not count as visible can still give spam away."""
    words = (page.visible.split(None, SCANT_CHARS) for page in others if page.is_shown)
    is_scant = sum(sum(map(len, each)) + len(each) for each in words) < SCANT_CHARS
    end = f"{alt} ".rfind(" ", 0, MAX_ALT_CHARS) + 1 if is_scant else 0
    if end:
        yield Page(alt[:end], is_alt=True)
    if end < len(alt):
        yield Page(hidden=alt[end:], is_shown=False, is_alt=True)


def _in_reading_order(pages: _Pages, budget: Budget) -> _Pages:
    left = MAX_DIRECTION_CONTROLS
    for part, page in pages:
        if (controls := count_controls(page.visible)) > left:
            budget.leave_out(Stage.MARKUP, "the text changes direction too often")
            # Whichever way its words run, they are read.
            yield part, Page(hidden=page.visible[::-1], is_shown=False)
        elif controls:
            left -= controls
            page.visible = in_reading_order(page.visible)
        yield part, page


def _pages(parts: list[TextPart], budget: Budget) -> _Pages:
    reader = None
    # The shown parts have the first claim on the limits of HTML.
    for part in sorted(parts, key=lambda part: not part.is_shown):
        if not part.data or part.data.isspace():
            continue
        if part.is_html:
            # Loading the parser would be a fair share of the time that one plain message takes.
            from ubefilter.message.html import HtmlReader

            reader = reader or HtmlReader(budget)
            for page in reader.read(part.text.encode(errors="replace")):
                yield part, page
        else:
            text, start = part.text, 0
            while start < len(text):
                # At a line's end if one is near, so that no word is cut.
                end = start + MAX_PAGE_CHARS
                end = text.find("\n", end, end + 1000) + 1 or end
                yield part, Page(text[start:end], is_html=False)
                start = end
