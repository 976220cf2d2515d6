"""An HTML part as its reader sees it: the visible text apart from the hidden."""

import re
from dataclasses import dataclass
from itertools import islice

from selectolax.lexbor import LexborHTMLParser, LexborNode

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
# quadratic. In a part with more tags than this they become spans, which look the same to us.
MAX_TAGS_AS_WRITTEN = 200

_FORMATTING = re.compile(
    r"<(/?)(?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)(?=[\s/>])", re.IGNORECASE
)
_BLOCK = re.compile(r"<(?=br|div|/div|p\b|/p\b|t[dh]\b|li\b|/?h\d|hr|option)", re.IGNORECASE)
# The parser compares each attribute of a tag with all the earlier ones, so a long part is
# read only up to the first tag that has hundreds.
_UNCROWDED = re.compile(
    r"""(?:[^<]++|<!--.*?(?:-->|\Z)|<(?!/?[a-zA-Z])
        |<(?>[^\s/>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?|[\s/]++){1,999}+>)*+""",
    re.VERBOSE | re.DOTALL,
)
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
    tree = LexborHTMLParser(_BLOCK.sub(" <", _tame(html, tags, max_tags)))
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
    return _FORMATTING.sub(r"<\1span", html) if tags > MAX_TAGS_AS_WRITTEN else html


def _apply_sheet(body: LexborNode, sheet: str) -> None:
    """Copy the style sheet's simple rules that could hide text into their elements."""
    rules = (
        (selector.strip(), css)
        for selectors, css in _RULE.findall(_MEDIA_RULE.sub("", sheet))[:1000]
        if _may_hide(parse_style(css[:MAX_STYLE_CHARS]), WHITE)
        for selector in selectors.split(",")
        if _SELECTOR.fullmatch(selector.strip())
    )
    for selector, css in islice(rules, MAX_RULES):
        for node in body.css(selector):
            node.attrs["style"] = f"{node.attrs.get('style') or ''};{css}"[:MAX_STYLE_CHARS]


def _may_hide(style: Style, page: Colour) -> bool:
    if style.is_gone or style.is_tiny:
        return True
    return style.colour is not None and blends_in(style.colour, style.background or page)


def _style(node: LexborNode) -> Style:
    attributes = node.attributes
    css = attributes.get("style") or ""
    if "color" in attributes:
        css += f";color:{attributes['color']}"
    if "hidden" in attributes:
        css = "display:none"
    return parse_style(css[:MAX_STYLE_CHARS])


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
    for node in body.css("[style],[color],[hidden]"):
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
                children = list(node.iter(include_text=True))
                pending += [(child, is_tiny, colour, background) for child in reversed(children)]
    return hidden
