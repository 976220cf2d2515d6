"""Finding the text of an HTML page that its reader can't see."""

import re
from itertools import islice

from selectolax.lexbor import LexborNode

from ubefilter.message.styles import (
    MAX_STYLE_CHARS,
    UNKNOWN,
    WHITE,
    Colour,
    Style,
    blends_in,
    parse_style,
)

MAX_RULES = 40
MAX_COLOURS = 50
"""With more than this, any colour is looked into, since comparing them all is quadratic."""

_LAYOUT = frozenset(["div", "table", "tbody", "td", "th", "tr"])
_OLD_ATTRIBUTES = {
    "color": "color:{}",
    "background": "background:url()",
    "bgcolor": "background:{}",
    "hidden": "display:none",
}
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_MEDIA_RULE = re.compile(r"@media[^{}@]*+\{(?:[^{}@]*+\{[^{}]*+\})*+")
_RULE = re.compile(r"\}([^{}]*+)\{([^{}]*+)")
_SELECTOR = re.compile(r",\s*+([a-zA-Z]*+[.#][a-zA-Z_][\w-]{0,200}+)\s*+(?=,)", re.ASCII)
_PLAIN = parse_style("")

Paint = tuple[Colour, Colour]
"""The colour of the text, and that behind it."""


def remove_hidden(body: LexborNode, sheets: list[str], max_restyled: int) -> list[str]:
    """Take the hidden text out of the page, and return it."""
    _apply_sheets(body, sheets, max_restyled)
    for node in body.css("[color],[bgcolor],[background],[hidden]"):
        found = node.attributes
        for name in _OLD_ATTRIBUTES:
            if name in found:
                _add_style(node, _OLD_ATTRIBUTES[name].format(found[name]))
    nodes = body.css("[style]")
    search = _Search({node.mem_id: parse_style(node.attrs["style"] or "") for node in nodes})
    for node, style in zip(nodes, search.styles.values(), strict=True):
        if style in search.suspects:
            search.look_under(node)
    texts = [node.text() for node in search.hidden]
    for node in search.hidden:
        if node.mem_id != body.mem_id:
            node.decompose(recursive=False)
    return texts


def _apply_sheets(body: LexborNode, sheets: list[str], max_restyled: int) -> None:
    """Copy the simple rules that could hide text into their elements."""
    sheet = "".join("}" + _COMMENT.sub("", each) for each in sheets)
    sheet = _MEDIA_RULE.sub("", sheet.replace("<!--", "").replace("-->", ""))
    rules = (
        (selector[1], rule[2][:MAX_STYLE_CHARS])
        for rule in islice(_RULE.finditer(sheet), 1000)
        if _hides_on_white(parse_style(rule[2]))
        for selector in _SELECTOR.finditer(f",{rule[1]},")
    )
    matches = (
        (node, css) for selector, css in islice(rules, MAX_RULES) for node in body.css(selector)
    )
    for node, css in islice(matches, max_restyled):
        _add_style(node, css)


def _hides_on_white(style: Style) -> bool:
    if style.is_gone or style.is_tiny:
        return True
    return style.colour is not None and blends_in(style.colour, style.background or WHITE)


def _add_style(node: LexborNode, css: str) -> None:
    node.attrs["style"] = f"{node.attrs.get('style') or ''};{css}"[:MAX_STYLE_CHARS]


def _suspects(styles: set[Style]) -> set[Style]:
    """The styles that may hide text somewhere on this page. Most can't, and cost nothing more."""
    colours = {style.colour for style in styles if style.colour}
    backgrounds = {WHITE, *(style.background for style in styles if style.background)}
    if len(colours) <= MAX_COLOURS:
        pairs = [(one, other) for one in colours for other in backgrounds if blends_in(one, other)]
        colours, backgrounds = {one for one, _ in pairs}, {other for _, other in pairs}
    return {
        style
        for style in styles
        if style.is_gone
        or style.is_tiny
        or style.colour in colours
        or style.background in backgrounds
    }


class _Search:
    """Each element is passed at most once on the way up, and once on the way down."""

    def __init__(self, styles: dict[int, Style]) -> None:
        self.styles = styles
        self.suspects = _suspects(set(styles.values()))
        self.hidden: list[LexborNode] = []
        self._visited: set[int] = set()
        self._paints: dict[int, Paint] = {}

    def look_under(self, top: LexborNode) -> None:
        """Size and colour are inherited, and a child may set them back, so follow them down."""
        if top.mem_id in self._visited:
            return
        pending = [(top, False, *self._paint(top.parent))]
        while pending:
            node, is_tiny, colour, background = pending.pop()
            if node.is_text_node:
                self.hidden.append(node)
                continue
            self._visited.add(node.mem_id)
            style = self.styles.get(node.mem_id, _PLAIN)
            if style.is_gone:
                self.hidden.append(node)
                self._visited.update(inner.mem_id for inner in node.traverse())
                continue
            is_tiny = is_tiny if style.is_tiny is None else style.is_tiny
            colour, background = style.colour or colour, style.background or background
            if is_tiny or blends_in(colour, background):
                # Layouts shrink the space between their cells to nothing, but it still parts words.
                children = list(node.iter(include_text=True, skip_empty=node.tag in _LAYOUT))
                pending += [(child, is_tiny, colour, background) for child in reversed(children)]

    def _paint(self, node: LexborNode | None) -> Paint:
        unpainted = []
        while node is not None and (key := node.mem_id) not in self._paints:
            unpainted.append(key)
            node = node.parent
        paint = (UNKNOWN, WHITE) if node is None else self._paints[node.mem_id]
        for key in reversed(unpainted):
            if style := self.styles.get(key):
                paint = style.colour or paint[0], style.background or paint[1]
            self._paints[key] = paint
        return paint
