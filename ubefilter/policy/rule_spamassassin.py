"""The texts that SpamAssassin 4.0 shows to its rules, so that imported ones keep their sense.

A field is a list of pieces, each of which a pattern is tried on alone. They are bytes, as there.
"""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain, dropwhile, islice
from operator import not_
from pathlib import Path
from urllib.parse import unquote, urljoin

from ubefilter.lazy import cached_property
from ubefilter.message.charsets import decode
from ubefilter.message.mime import Message
from ubefilter.message.text_parts import TNEF, Role, TextPart, decode_transfer
from ubefilter.policy.rule_fields import FIELD, MAX_FIELD_CHARS, Fields, composed

MAX_PIECES = 10_000
MAX_TAGS = 50_000
"""Tags, and as many character references, that are read in one part."""
MAX_LINK_CHARS = 8192
MAX_BASE_CHARS = 120
# SpamAssassin's own limits, which decide what its rules see.
LINE_BYTES = 2048
HEADER_BYTES = 8192
BODY_PART_CHARS = 50_000
RAW_PART_BYTES = 500_000

_JOINED = {
    "tocc": ("to", "cc"),
    "messageid": ("x-message-id", "resent-message-id", "x-original-message-id", "message-id"),
}
_REPORTS = ("message/delivery-status", "message/disposition-notification")
_NOT_BODY = ("text/calendar", "text/x-vcard", TNEF)
_UNDECODED = re.compile(
    r"received|(resent-)?(message-id|date)|mime-version|references|in-reply-to|list-.*"
)
_FOLD = re.compile(rb"\n[ \t]++")
_MANY_BLANK_LINES = re.compile(b"\n" * 22 + b"+")
_TRAILING_SPACE = re.compile(rb"(?<![ \t])[ \t]++\n")
# Each kind ends at the end of the text too, so that no search fails late and starts again.
_MARKUP = re.compile(
    r"<!--.*?(?:--\s*+>|\Z)|<(?:script\b.*?(?:</script\s*+>|\Z)|style\b.*?(?:</style\s*+>|\Z))"
    r"""|</?([a-z][^\s>/]*+)((?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?)*+)>?|<[!?/][^>]*+>?""",
    re.ASCII | re.DOTALL | re.IGNORECASE,
)
_TAGS_AS_SPACE = {
    **dict.fromkeys(["br", "div"], "\n"),
    **dict.fromkeys("li th td dt dd embed h1 h2 h3 h4 h5 h6".split(), " "),
    **dict.fromkeys("p hr blockquote pre listing plaintext xmp title".split(), "\n\n"),
}
_LINK_ATTRIBUTES = {
    tag: re.compile(rf"""\s{name}\s*+=\s*+("[^"]*+|'[^']*+|\S++)""", re.IGNORECASE)
    for name, tags in {
        "href": "a area link base",
        "src": "img frame iframe embed bgsound",
        "action": "form",
        "background": "body table tr td",
    }.items()
    for tag in tags.split()
}
_REFERENCE = re.compile(r"&#?\w{1,32};?", re.ASCII)
_WHOLE_REFERENCE = re.compile(r"&#?\w{1,32};", re.ASCII)
_BLANK_LINES = re.compile(r"\n(?:[^\S\n]*+\n)++")
_SPACES = re.compile(r"[\t-\r]\s*+| \s++", re.ASCII)
_IN_A_LINK = r"[^\s<>\"`{}\[\]|]"
_LINK_IN_TEXT = re.compile(
    rf"\b((?:https?://|ftp://|(?:www\d?\d?|ftp)\.){_IN_A_LINK}++)"
    r"|(?<![\w.@%+-])(?:mailto:)?([\w.%+=-]{1,250}+@)?"
    rf"([a-z0-9][\w-]*+(?:\.[\w-]++)++)(\.?(?::\d{{1,5}})?(?:/{_IN_A_LINK}*+)?)({_IN_A_LINK})?",
    re.ASCII | re.IGNORECASE,
)
_AFTER_A_LINK = "-~!@#^&*()_+=:;'?,."
_NO_LINK = re.compile(r".?$|[#?&]|/(?!/)")
_MAILBOX = re.compile(r"mailto:|[^:]*@", re.IGNORECASE)
_SCHEME = re.compile(r"(https?:)/{0,2}|[\w-]+:", re.IGNORECASE)
_REDIRECTED = re.compile(r"https?:[^&#.]{0,300}+\.[^&#]*+", re.IGNORECASE)
_unescape = lru_cache(1024)(html.unescape)


class SpamAssassinFields:
    def __init__(self, message: Message, fields: Fields) -> None:
        self._message, self._fields = message, fields

    def pieces(self, field: str) -> list[bytes]:
        pieces, room = [], MAX_FIELD_CHARS
        for piece in islice(self._pieces(field), MAX_PIECES):
            pieces.append(piece[:room])
            if (room := room - len(piece)) <= 0:
                break
        return pieces

    def _pieces(self, field: str) -> Iterable[bytes]:
        name, _, form = field.partition(":")
        if name == "body":
            return (line for each in self._paragraphs for line in _short_lines(_encoded(each)))
        if name == "rawbody":
            parts = (part for part in self._parts if part.span.media_type != "text/calendar")
            reports = (x.span for x in self._message.attachments if x.media_type in _REPORTS)
            texts = chain(map(_data, parts), (x.raw[x.start : x.end] for x in reports))
            return (chunk for text in texts for chunk in _chunks(text[:RAW_PART_BYTES]))
        if name == "uri":
            return map(_encoded, self._links())
        if name == "mimeheader":
            return map(_encoded, self._part_headers(form))
        return [self._header(name, form)]

    def _header(self, name: str, form: str) -> bytes:
        """All the values as one text. Each ends in a line break, unless it is part of a mailbox."""
        if name == "all" and form == "raw":
            return self._message.head
        if name == "envelopefrom":
            return _encoded(self._fields.text("envelope-sender") or "")
        names = _JOINED.get(name, (name,))
        if form == "raw":
            values = (value + b"\n" for each in names for value in self._fields.values(each))
            return b"".join(values)
        if form == "name":
            return _encoded("\n".join(line for each in names for line in self._names(each)))
        if form:
            parts = (line for each in names for line in self._fields.lines(f"{each}:address"))
            return _encoded("\n".join(parts))
        if name == "all":
            fields = (x.groups() for x in islice(FIELD.finditer(self._message.head), MAX_PIECES))
            return b"".join(b"%s: %s" % (x, self._value(x.decode().lower(), y)) for x, y in fields)
        return b"".join(self._value(x, value) for x in names for value in self._fields.values(x))

    def _value(self, name: str, value: bytes) -> bytes:
        value = _FOLD.sub(b" ", value[:HEADER_BYTES]).strip()
        if not value.isascii() or (b"=?" in value and not _UNDECODED.fullmatch(name)):
            value = _encoded(self._message.decode(value, HEADER_BYTES))
        return value + b"\n"

    @cached_property
    def _parts(self) -> list[TextPart]:
        """It reads no PDF, and nothing that lies between parts."""
        return [part for part in self._message.texts if part.role is not Role.STRAY]

    @cached_property
    def _rendered(self) -> tuple[str, list[str]]:
        """The text of all parts, and the links in their tags. Any other part is a blank line."""
        files = (x.span for x in self._message.attachments if x.media_type != "message/rfc822")
        texts = {(span.start, id(span.raw)): "" for span in files}
        links, room = [], MAX_FIELD_CHARS
        for part in self._parts:
            text, span = "", part.span
            if room > 0 and span.media_type not in _NOT_BODY:
                text = decode(_data(part), part.charset)[:room]
                room -= len(text)
                if part.is_html:
                    text, own = _render(text)
                    links += own
            texts[span.start, id(span.raw)] = _cut(text)
        return "\n".join(dropwhile(not_, (text for _, text in sorted(texts.items())))), links

    @cached_property
    def _paragraphs(self) -> list[str]:
        """Each but the last ends in a line break. A single one counts as a space."""
        *blocks, last = map(_collapsed, _BLANK_LINES.split(self._rendered[0], MAX_PIECES))
        return [*(f"{block}\n" for block in blocks), *filter(None, [last])]

    def _links(self) -> Iterator[str]:
        """Each as it is written, as a browser would repair it, and the one that it redirects to."""
        for link in dict.fromkeys(chain(self._rendered[1], self._links_in_text())):
            if _NO_LINK.match(link):
                continue
            if _MAILBOX.match(link):
                yield from {link, link.partition("?")[0]}
                continue
            plain = _repaired(link)
            target = _REDIRECTED.search(plain, 1)
            yield from dict.fromkeys([link, plain, target[0] if target else link])

    def _links_in_text(self) -> Iterator[str]:
        """A bare address or domain counts as a link too."""
        words = f"{self._message.header(b'subject')} {self._rendered[0]}".split()
        text = " ".join(word for word in words if "." in word.rstrip("."))
        for found in islice(_LINK_IN_TEXT.finditer(text), MAX_PIECES):
            whole, mailbox, host, rest, more = found.groups()
            if whole:
                link = whole if "://" in whole[:8] else f"http://{whole}"
            elif host.rpartition(".")[2].lower() not in _top_level_domains():
                continue
            elif mailbox or not more:
                link = f"mailto:{mailbox}{host}" if mailbox else f"http://{host}{rest}"
            else:
                continue
            if "(" not in (before := link.partition(")")[0]):
                link = before
            yield link[:MAX_LINK_CHARS].rstrip(_AFTER_A_LINK)

    def _names(self, header: str) -> Iterator[str]:
        """A name that only repeats the address is none, and nor is one in an unfinished field."""
        if any(value.rfind(b"<") > value.rfind(b">") for value in self._fields.values(header)):
            return
        addresses = set(self._fields.lines(f"{header}:address"))
        for name in self._fields.lines(f"{header}:name"):
            if name not in addresses:
                yield re.sub(r"^'(.*)'$", r"\1", _SPACES.sub(" ", name))

    def _part_headers(self, header: str) -> Iterator[str]:
        """Made anew from each attachment's type and name, with and without the quotes."""
        for each in self._message.attachments:
            is_type = header == "content-type"
            start = f"{each.media_type}; name" if is_type else "attachment; filename"
            if name := each.file_name:
                yield from (f'{start}="{name}"\n', f"{start}={name}\n")
            elif is_type:
                yield f"{each.media_type}\n"


def _encoded(text: str) -> bytes:
    return composed(text[:MAX_FIELD_CHARS]).encode(errors="replace")


def _collapsed(text: str) -> str:
    return " ".join(f"<{text}>".split())[1:-1]


def _data(part: TextPart) -> bytes:
    """Quoted-printable loses the spaces that end a line, and no more than 20 lines are blank."""
    data, span = part.data, part.span
    if span.encoding == "quoted-printable" and (b" \n" in data or b"\t\n" in data):
        encoded = span.raw[span.start : min(span.end, span.start + 3 * RAW_PART_BYTES)]
        data = decode_transfer(_TRAILING_SPACE.sub(b"\n", encoded), span.encoding)
    return _MANY_BLANK_LINES.sub(b"\n" * 21, data.replace(b"\r\n", b"\n"))


def _cut(text: str) -> str:
    """At the first line's end past the limit, or else at a space, if one is near."""
    ends = (text.find(each, BODY_PART_CHARS, BODY_PART_CHARS + 1025) + 1 for each in "\n ")
    return text[: next(filter(None, ends), BODY_PART_CHARS)]


def _render(source: str) -> tuple[str, list[str]]:
    """The text and the links. Hidden text stays in its place, and only some tags part words."""
    source = source.replace("&nbsp;", " ").replace("“", '"').replace("”", '"')
    pieces = iter([*_MARKUP.split(source, MAX_TAGS), None, None])
    texts: list[str] = []
    links: list[str] = []
    base, is_after_space = "", False
    for text, tag, attributes in zip(pieces, pieces, pieces, strict=True):
        if text:
            if "&" in text:
                text = _REFERENCE.sub(lambda found: _unescape(found[0]), text, MAX_TAGS)
            text = " " if text.isspace() and text.isascii() else _SPACES.sub(" ", text)
            texts.append(text.removeprefix(" ") if is_after_space else text)
            is_after_space = False
        tag = tag.lower() if tag else ""
        if space := _TAGS_AS_SPACE.get(tag):
            if texts and not is_after_space:
                texts[-1] = texts[-1].removesuffix(" ")
            texts.append(space)
            is_after_space = True
        if tag in _LINK_ATTRIBUTES and len(links) < MAX_PIECES:
            link = _link(tag, attributes or "")
            if tag == "base" and "://" in link and len(link) <= MAX_BASE_CHARS:
                base = link
            with suppress(ValueError):
                links += [urljoin(base, link)] if link else []
    return "".join(texts), links


def _link(tag: str, attributes: str) -> str:
    found = _LINK_ATTRIBUTES[tag].search(attributes)
    link = found[1][:MAX_LINK_CHARS].lstrip("\"'").replace("\n", "").strip() if found else ""
    # Only with its semicolon, since a query may have a key such as "&copy".
    return _WHOLE_REFERENCE.sub(lambda each: _unescape(each[0]), link)


def _repaired(link: str) -> str:
    link = unquote(link.replace("\\", "/"))
    if not (scheme := _SCHEME.match(link)):
        return f"http://{link}"
    return f"{scheme[1]}//{link[scheme.end() :]}" if scheme[1] else link


def _short_lines(paragraph: bytes) -> Iterator[bytes]:
    return _split(paragraph, LINE_BYTES, lambda at: paragraph.rfind(b" ", at, at + LINE_BYTES + 1))


def _chunks(data: bytes) -> Iterator[bytes]:
    def last_byte(at: int) -> int:
        ends = (data.find(each, at + LINE_BYTES, at + 2 * LINE_BYTES) for each in b"\n> ")
        return next((end for end in ends if end >= 0), -1)

    return _split(data, 2 * LINE_BYTES, last_byte)


def _split(data: bytes, most: int, last_byte: Callable[[int], int]) -> Iterator[bytes]:
    start = 0
    while len(data) - start > most:
        end = last_byte(start) + 1 or start + LINE_BYTES
        yield data[start:end]
        start = end
    if start < len(data):
        yield data[start:]


@cache
def _top_level_domains() -> frozenset[str]:
    from publicsuffixlist import PSLFILE

    lines = Path(PSLFILE).read_text(encoding="utf-8").split("\n")
    return frozenset(line.rpartition(".")[2] for line in lines if not line.startswith("//"))
