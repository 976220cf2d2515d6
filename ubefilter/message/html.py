"""An HTML part as its reader sees it: the visible text apart from the hidden."""

import re
from itertools import islice

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from ubefilter.budget import Budget, Stage
from ubefilter.message.direction import LRO, POP, RLO, has_override
from ubefilter.message.hidden_text import LINK_TAGS, apply_styles
from ubefilter.message.html_limits import BLOCK_TAG, UNSHOWN, Allowance, safe_prefix
from ubefilter.message.pages import MAX_ANCHORS, Page
from ubefilter.message.style_sheets import TooManyStylesError

MAX_LINKS = 1000
"""Of one page, and again of all that is read without a tree."""
MAX_LINK_CHARS = 4000
MAX_ANCHOR_SEARCH_CHARS = 100_000
"""Links can nest, so each may hold all of the page's text."""
MAX_ALT_SEARCH_CHARS = 250_000
MAX_SORTED_TAGS = 200_000
"""Past these, blocks, comments and links are no longer told from other tags."""
STRETCH_BYTES = 256 * 1024

_NEVER_SHOWN = "style,script,title"
# Webmail drops these tags and may show what was inside.
_SELDOM_SHOWN = ("iframe", "noembed", "noframes", "datalist", "template")
_NOT_SHOWN = ",".join([_NEVER_SHOWN, *_SELDOM_SHOWN])
_BLOCKS = "br,hr,p,div,td,th,li,h1,h2,h3,h4,h5,h6,blockquote,center,pre"
_OPEN_OVERRIDE = f"[{RLO}{LRO}][^{RLO}{LRO}{POP}\0]*+(?!{POP})"
_SIDES = ("width", "height")
_NO_ROOM = frozenset(["0", "1", "0px", "1px"])
_TAG = re.compile(rb"<[a-zA-Z/!?][^<>]*+>")
_LINK = re.compile(rb"""=["']?(https?://[^\s"'<>]{1,%d})""" % MAX_LINK_CHARS)
_ALT = re.compile(rb"""=(?<=\s[aA][lL][tT]=)(?:"([^"<>]*+)"|'([^'<>]*+)')""")
_DATA_URI = re.compile(rb"data:[\w/+.-]{0,50}+;base64,[\w+/=%\s]++")


class HtmlReader:
    """Reads the HTML parts of one message, which share the limits."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.allowance = Allowance()
        self.links_left = MAX_LINKS
        self.tags_left = MAX_SORTED_TAGS

    def read(self, html: bytes) -> list[Page]:
        """The UTF-8 as a tree as far as the limits allow, and the rest with its tags struck out."""
        pages, rest = self.budget.run(Stage.MARKUP, lambda: self._read_start(html)) or ([], 0)
        while rest < len(html):
            more, rest = self._read_stretch(html, rest)
            pages += more
            if has_override(text := more[0].visible):
                pages.append(Page(hidden=text, is_shown=False))
        # Also those in styles, and past the limits.
        if b";base64," in html:
            uris = islice(_DATA_URI.finditer(html), MAX_LINKS)
            pages[0].data_uris += [uri[0].decode() for uri in uris]
        return pages

    def _read_start(self, html: bytes) -> tuple[list[Page], int]:
        head, rest = safe_prefix(html, self.allowance)
        if rest < len(html):
            self.budget.leave_out(Stage.MARKUP, "the HTML is too large to parse whole")
        pages = self._read_tree(head) if head else []
        return pages, rest if pages else 0

    def _read_tree(self, html: bytes) -> list[Page]:
        """Nothing for a set of frames, of which the parser drops all text."""
        tree = _parse(html)
        root, body = tree.root, tree.body
        if root is None or body is None:
            return []
        sheets, unshown = [], []
        # Backwards, so that no text is taken twice from nested elements.
        for node in reversed(root.css(_NOT_SHOWN)):
            if (tag := node.tag) == "style":
                sheets.append(node.text(deep=False))
            elif tag == "template":
                unshown += [each.text() for each in node.template_fragments()]
            elif tag in _SELDOM_SHOWN:
                unshown.append(node.text(deep=tag == "datalist"))
            node.decompose(recursive=False)
        hidden = self.budget.run(Stage.STYLES, lambda: self._hidden(root, body, sheets[::-1]))
        page = Page(body.text(), " ".join(hidden or ()))
        aside = _text(" ".join(unshown[::-1]).encode())
        if has_override(page.visible):
            # Where it spans elements, styles decide how far it reaches, so both readings count.
            if re.search(_OPEN_OVERRIDE, body.text(separator="\0")):
                aside += " " + page.visible
            page.visible = _in_paragraphs(body)
        return _with_asides(page, _read_references(body, page), aside)

    def _hidden(self, root: LexborNode, body: LexborNode, sheets: list[str]) -> list[str]:
        try:
            return apply_styles(root, body, sheets, self.allowance)
        except TooManyStylesError:
            self.budget.leave_out(Stage.STYLES, "they are too many to apply")
            return []

    def _read_stretch(self, html: bytes, start: int) -> tuple[list[Page], int]:
        """Only a parser can tell a real comment or script, so their text is kept as unshown."""
        end = html.find(b"<", start + STRETCH_BYTES) % (len(html) + 1)
        self.tags_left -= html.count(b"<", start, end)
        if self.tags_left < 0:
            return [Page(_text(html[start:end]))], end
        pieces = UNSHOWN.split(html[start:end])
        if len(pieces) > 1 and not pieces[-1] and end < len(html):
            # One that runs on into the next stretch is followed to its end.
            whole = UNSHOWN.match(html, end - len(pieces[-2]))
            if whole and whole.end() > end:
                pieces[-2], end = whole[0], whole.end()
        shown = b"".join(pieces[::2])
        links = list(islice(_LINK.finditer(shown), self.links_left))
        self.links_left -= len(links)
        targets = [link[1].decode(errors="replace").replace("&amp;", "&") for link in links]
        page = Page(_text(BLOCK_TAG.sub(b" <", shown)), links=targets)
        # Or tags in front, which no reader sees, would hide where a message leads.
        for link, target in zip(links, targets, strict=True):
            if shown[max(link.start() - 4, 0) : link.start()].lower() == b"href":
                page.anchors.append(("", target))
        alt = b" ".join(
            each[1] or each[2] or b"" for each in islice(_ALT.finditer(shown), MAX_LINKS)
        )
        return _with_asides(page, _text(alt), _text(b" ".join(pieces[1::2]))), end


def _in_paragraphs(body: LexborNode) -> str:
    """The text with the line ends that its reader sees, and none of those of its source."""
    for node in body.css(_BLOCKS):
        node.insert_before("\u2029")
        node.insert_after("\u2029")
    return body.text().replace("\n", " ").replace("\r", " ")


def _read_references(body: LexborNode, page: Page) -> str:
    """Notes the page's links and images in it, and returns their alt text."""
    alts, room = [], MAX_ANCHOR_SEARCH_CHARS
    for node in body.css("[href],[src],img:not([src],[href])"):
        given, tag = node.attrs, node.tag
        whole = given.get("href") or given.get("src") or ""
        target = whole[:MAX_LINK_CHARS]
        if len(page.links) < MAX_LINKS and (target or "href" in given or "src" in given):
            page.links.append(target)
        if tag in LINK_TAGS:
            if len(page.anchors) < MAX_ANCHORS and room > 0:
                room -= len(text := node.text())
                page.anchors.append((" ".join(text[:MAX_LINK_CHARS].split()), target.strip()))
        elif tag in ("img", "input"):
            page.image_count += 1
            if (alt := given.get("alt")) and _NO_ROOM.isdisjoint(map(given.get, _SIDES)):
                alts.append(alt)
            if target[:20].lstrip().lower().startswith("data:"):
                page.data_uris.append(whole)
    return " ".join(dict.fromkeys(alts))


def _with_asides(page: Page, alt: str, unshown: str) -> list[Page]:
    """`unshown` is what a browser would not even lay out, but some client might show."""
    pages = [page]
    if words := alt[:MAX_ALT_SEARCH_CHARS].split():
        pages.append(Page(" ".join(words), is_alt=True))
    if unshown and not unshown.isspace():
        pages.append(Page(hidden=unshown, is_shown=False))
    return pages


def _parse(html: bytes) -> LexborHTMLParser:
    return LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)


def _text(html: bytes) -> str:
    """Without tags, and with character references read."""
    texts, start = [], 0
    while start < len(html):
        end = html.find(b"<", start + STRETCH_BYTES) % (len(html) + 1)
        text = _TAG.sub(b"", html[start:end]).replace(b"<", b" ")
        # The parser is ten times as quick as `html.unescape`, and there is no tag left for it.
        texts.append(_parse(b"<body>" + text).text() if b"&" in text else text.decode())
        start = end
    return "".join(texts)
