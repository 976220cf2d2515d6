"""An HTML part as its reader sees it: the visible text apart from the hidden."""

import re
from dataclasses import dataclass
from itertools import islice

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from ubefilter.mail.styles import (
    MAX_STYLE_CHARS,
    UNKNOWN,
    WHITE,
    Colour,
    Style,
    blends_in,
    parse_colour,
    parse_style,
)

MAX_TAGS = 8000
MAX_RULES = 40
MAX_LINKS = 100
MAX_ANCESTORS = 30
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
_LAYOUT = frozenset(["div", "table", "tbody", "td", "th", "tr"])
_MEDIA_RULE = re.compile(r"@media[^{}@]*+\{(?:[^{}@]*+\{[^{}]*+\})*+")
_RULE = re.compile(r"(?:^|(?<=\}))([^{}]*+)\{([^{}]*+)\}")
_SELECTOR = re.compile(r"[a-zA-Z]*[.#][a-zA-Z_][\w-]*", re.ASCII)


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
    sheet = "".join(node.text() for node in tree.tags("style"))
    tree.strip_tags(["style", "script"], recursive=True)
    body = tree.body
    if body is None:
        return Page("", "", [], tags)
    _apply_sheet(body, sheet)
    hidden = _remove_hidden(body)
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


def _apply_sheet(body: LexborNode, sheet: str) -> None:
    """Copy the style sheet's simple rules that could hide text into their elements."""
    if "@media" in sheet:
        sheet = _MEDIA_RULE.sub("", sheet)
    rules = (
        (selector.strip(), css)
        for selectors, css in _RULE.findall(sheet)[:1000]
        if _may_hide(parse_style(css), WHITE)
        for selector in selectors.split(",")
        if _SELECTOR.fullmatch(selector.strip())
    )
    for selector, css in islice(rules, MAX_RULES):
        for node in body.css(selector):
            _add_style(node, css)


def _add_style(node: LexborNode, css: str) -> None:
    node.attrs["style"] = f"{node.attrs.get('style') or ''};{css}"[:MAX_STYLE_CHARS]


def _may_hide(style: Style, page: Colour) -> bool:
    if style.is_gone or style.is_tiny:
        return True
    return style.colour is not None and blends_in(style.colour, style.background or page)


def _style(node: LexborNode) -> Style:
    return parse_style(node.attrs.get("style") or "")


def _background(node: LexborNode | None) -> Colour:
    for _ in range(MAX_ANCESTORS):
        if node is None or not node.is_element_node:
            break
        if colour := _style(node).background:
            return colour
        if legacy := node.attrs.get("bgcolor"):
            return parse_colour(legacy)
        if node.attrs.get("background"):
            return UNKNOWN
        node = node.parent
    return WHITE


def _remove_hidden(body: LexborNode) -> list[str]:
    page = _background(body)
    hidden: list[LexborNode] = []
    visited: set[int] = set()
    for node in body.css("[color],[hidden]"):
        is_hidden = "hidden" in node.attrs
        _add_style(node, "display:none" if is_hidden else f"color:{node.attrs['color']}")
    for node in body.css("[style]"):
        if _may_hide(_style(node), page) and node.mem_id not in visited:
            hidden += _hidden_nodes(node, visited)
    texts = [node.text() for node in hidden]
    for node in hidden:
        if node.mem_id != body.mem_id:
            node.decompose(recursive=False)
    return texts


def _hidden_nodes(top: LexborNode, visited: set[int]) -> list[LexborNode]:
    """Size and colour are inherited, and a child may set them back, so follow them down."""
    hidden = []
    pending: list[tuple[LexborNode, bool, Colour, Colour]] = [
        (top, False, UNKNOWN, _background(top))
    ]
    while pending:
        node, is_tiny, colour, background = pending.pop()
        if node.is_text_node:
            hidden.append(node)
        elif node.is_element_node:
            visited.add(node.mem_id)
            style = _style(node)
            if style.is_gone:
                hidden.append(node)
                visited.update(inner.mem_id for inner in node.traverse())
                continue
            is_tiny = is_tiny if style.is_tiny is None else style.is_tiny
            colour = style.colour or colour
            background = style.background or background
            if is_tiny or blends_in(colour, background):
                # Layouts shrink the space between their cells to nothing, but it still parts words.
                children = list(node.iter(include_text=True, skip_empty=node.tag in _LAYOUT))
                pending += [(child, is_tiny, colour, background) for child in reversed(children)]
    return hidden
