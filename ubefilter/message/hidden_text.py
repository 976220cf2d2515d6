"""Finding the text of an HTML page that its reader can't see. In doubt, text is visible."""

from itertools import chain, compress
from operator import attrgetter

from selectolax.lexbor import LexborNode

from ubefilter.message.direction import POP, RLO
from ubefilter.message.html_limits import Allowance
from ubefilter.message.style_sheets import Matcher, Rule, read_rules, spend
from ubefilter.message.styles import (
    OVERRULING,
    UNKNOWN,
    WHITE,
    Colour,
    Declarations,
    Style,
    blends_in,
    parse_style,
)

MAX_COLOURS = 50
"""With more than this, any colour is looked into, since comparing them all is quadratic."""

_LAYOUT = frozenset(["div", "table", "tbody", "td", "th", "tr"])
_PRESENTATIONAL = "[color],[size],[bgcolor],[background],[hidden],dialog,details,summary,bdo"
LINK_TAGS = ("a", "x-a")
_PLAIN = Style()
_IS_BACKWARDS = attrgetter("is_backwards")

Paint = tuple[Colour, Colour]
"""The colour of the text, and that behind it."""


def apply_styles(
    root: LexborNode, body: LexborNode, sheets: list[str], allowance: Allowance
) -> list[str]:
    """Take the hidden text out of the page, and return it. Raises TooManyStylesError.

    An element that is shown backwards gets the characters that have that effect.
    """
    matcher = Matcher(root, allowance)
    rules = read_rules(sheets, allowance) if sheets else []
    hiding = [rule for rule in rules if _may_hide(rule)]
    search = _search(root, matcher, hiding)
    # Applying every rule is slow, and the others can only bring text back.
    if len(hiding) < len(rules) and any(map(_may_come_back, search.hidden)):
        search = _search(root, matcher, rules)
    for node in search.backwards:
        if (first := node.first_child) is not None:
            first.insert_before(RLO)
            node.insert_child(POP)
    if not {root.mem_id, body.mem_id}.isdisjoint([node.mem_id for node in search.hidden]):
        # Webmail drops the styles of the page as a whole.
        return []
    texts = [node.text() for node in search.hidden]
    for node in search.hidden:
        node.decompose(recursive=False)
    return texts


def _may_hide(rule: Rule) -> bool:
    """Also true of a rule that can overrule an element's own `display: none`."""
    style = rule.style
    if style.is_gone or style.is_invisible or style.is_tiny or style.is_backwards:
        return True
    if not OVERRULING.isdisjoint(rule.declarations):
        return True
    return style.colour is not None and blends_in(style.colour, style.background or WHITE)


def _may_come_back(node: LexborNode) -> bool:
    if not node.is_text_node and parse_style(node.attrs.get("style") or "").is_gone:
        return False
    return bool(node.text().strip())


def _presentation(node: LexborNode) -> Declarations:
    """What the element's tag and old attributes say, which any CSS overrules."""
    tag, given, found = node.tag, node.attributes, {}
    if "hidden" in given or (tag == "dialog" and "open" not in given):
        found["display"] = "none"
    if tag in ("font", "x-font"):
        if "color" in given:
            found["color"] = (given["color"] or "")[:100].strip().lower()
        if "size" in given:
            found["font-size"] = "medium"
    elif tag == "details" and "open" not in given:
        found["visibility"] = "hidden"
    elif tag == "bdo":
        found["unicode-bidi"] = "bidi-override"
        if (given.get("dir") or "").lower() == "rtl":
            found["direction"] = "rtl"
    elif tag == "summary":
        found["visibility"] = "visible"
    elif tag == "body" or (tag in _LAYOUT and tag != "div"):
        if given.get("bgcolor"):
            found["background"] = (given["bgcolor"] or "")[:100].strip().lower()
        if "background" in given:
            found["background-image"] = "url()"
    return found


def _search(root: LexborNode, matcher: Matcher, rules: list[Rule]) -> "_Search":
    nodes, styles = _styled(root, matcher, rules)
    search, kinds = _Search(styles), set(styles.values())
    if any(map(_IS_BACKWARDS, kinds)):
        search.backwards = [node for node in nodes if styles[node.mem_id].is_backwards]
    if suspects := _suspects(kinds):
        for node in compress(nodes, map(suspects.__contains__, styles.values())):
            search.look_under(node, suspects)
    return search


def _styled(
    root: LexborNode, matcher: Matcher, rules: list[Rule]
) -> tuple[list[LexborNode], dict[int, Style]]:
    """The elements that have a style, in the order of the page, and each one's by its id."""
    outer: dict[int, Declarations] = {}
    presented = root.css(_PRESENTATIONAL)
    spend(matcher.allowance, 5 * len(presented))
    presentations = zip(presented, map(_presentation, presented), strict=True)
    for node, declarations in chain(presentations, matcher.matches(rules) if rules else ()):
        if (key := node.mem_id) in outer:
            outer[key] = outer[key] | declarations
        elif declarations:
            outer[key] = declarations
            # So that one search finds them all.
            if "style" not in (given := node.attrs):
                given["style"] = ""
    nodes = root.css("[style]")
    texts = {node.mem_id: node.attrs["style"] or "" for node in nodes}
    # A page uses the same few styles over and over.
    distinct = set(texts.values())
    spend(matcher.allowance, 2 * len(nodes) + 20 * len(distinct) + sum(map(len, distinct)) // 10)
    overlaid = {key: parse_style(texts[key], outer[key]) for key in outer}
    if outer:
        texts.update(dict.fromkeys(outer, ""))
        distinct = set(texts.values())
    parsed = dict(zip(distinct, map(parse_style, distinct), strict=True))
    styles = dict(zip(texts, map(parsed.__getitem__, texts.values()), strict=True))
    styles.update(overlaid)
    return nodes, styles


def _suspects(styles: set[Style]) -> dict[Style, bool]:
    """The few styles that may hide text on this page, and whether by colour."""
    colours = {style.colour for style in styles if style.colour}
    backgrounds = {WHITE, *(style.background for style in styles if style.background)}
    if len(colours) <= MAX_COLOURS:
        pairs = [(one, other) for one in colours for other in backgrounds if blends_in(one, other)]
        colours, backgrounds = {one for one, _ in pairs}, {other for _, other in pairs}
    return {
        style: by_colour
        for style in styles
        if (by_colour := style.colour in colours or style.background in backgrounds)
        or style.is_gone
        or style.is_invisible
        or style.is_tiny
    }


class _Search:
    """Each element is passed at most once on the way up, and once on the way down."""

    def __init__(self, styles: dict[int, Style]) -> None:
        self.styles = styles
        self.hidden: list[LexborNode] = []
        """Text nodes, and elements that are gone as a whole."""
        self.backwards: list[LexborNode] = []
        self._visited: set[int] = set()
        self._paints: dict[int, Paint] = {}

    def look_under(self, top: LexborNode, suspects: dict[Style, bool]) -> None:
        """Size and colour are inherited, and a child may set them back, so follow them down."""
        if (key := top.mem_id) in self._visited:
            return
        own = self.styles[key]
        inherits = suspects[own] and not (own.colour and own.background)
        paint = self._paint(top.parent) if inherits else (UNKNOWN, UNKNOWN)
        pending = [(top, False, False, *paint)]
        while pending:
            node, is_invisible, is_tiny, colour, background = pending.pop()
            if node.is_text_node:
                self.hidden.append(node)
                continue
            key, tag = node.mem_id, node.tag
            style = self.styles.get(key, _PLAIN)
            if style.is_gone:
                self.hidden.append(node)
                self._visited.update([inner.mem_id for inner in node.css("[style]")])
                continue
            is_invisible = is_invisible if style.is_invisible is None else style.is_invisible
            # A link has a colour of its own. So has a table a size, in a page without a doctype.
            is_tiny = is_tiny and tag != "table" if style.is_tiny is None else style.is_tiny
            colour = style.colour or (UNKNOWN if tag in LINK_TAGS else colour)
            background = style.background or background
            if is_invisible or is_tiny or blends_in(colour, background):
                self._visited.add(key)
                # Layouts shrink the space between their cells to nothing, but it still parts words.
                children = [*node.iter(include_text=True, skip_empty=tag in _LAYOUT)][::-1]
                pending += [(each, is_invisible, is_tiny, colour, background) for each in children]

    def _paint(self, node: LexborNode | None) -> Paint:
        unpainted = []
        while node is not None and (key := node.mem_id) not in self._paints:
            unpainted.append((key, node.tag in LINK_TAGS))
            node = node.parent
        paint = (UNKNOWN, WHITE) if node is None else self._paints[key]
        for key, is_link in reversed(unpainted):
            style = self.styles.get(key, _PLAIN)
            colour = style.colour or (UNKNOWN if is_link else paint[0])
            paint = self._paints[key] = colour, style.background or paint[1]
        return paint
