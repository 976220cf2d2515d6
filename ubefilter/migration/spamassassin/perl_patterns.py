"""From a Perl pattern to an RE2 pattern. Both are tried on the same bytes."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from ubefilter.migration.spamassassin.lines import NotCarried

_CLOSING = {"{": "}", "(": ")", "<": ">", "[": "]"}
_ESCAPE = r"\\x\{\w+\}|\\x[0-9a-fA-F]{1,2}|\\[pP]\{\^?\w+\}|\\[0-3][0-7][0-7]|\\c?."
_TOKEN = re.compile(
    r"(?P<set>\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]?)"
    r"|(?P<repeat>(?:[*+?]|\{ *\d+ *(?:, *\d* *)?\}|\{ *, *\d+ *\})[+?]?)"
    rf"|{_ESCAPE}|\(\?#[^)]*\)?|\(\?P?<\w+>|\(\?<?[=!>]|\(\?|."
)
_SET_TOKEN = re.compile(rf"{_ESCAPE}|.")
_SAME_IN_A_SET = {r"\e": r"\x1b", r"\b": r"\x08", r"\h": r" \t\xa0", r"\v": r"\n-\r\x85"}
_SAME = {
    **{escape: f"[{_SAME_IN_A_SET[escape]}]" for escape in (r"\h", r"\v")},
    r"\e": r"\x1b",
    r"\H": r"[^ \t\xa0]",
    r"\N": r"[^\n]",
    r"\K": "",
    r"\/": "/",
    r"\Z": r"(?:\n?\z)",
}
_HIGH_BYTE = re.compile(r"\\x\{?[89a-f][0-9a-f]|\\[23][0-7][0-7]", re.IGNORECASE)
_DECOMPOSED = re.compile(r"\\xcc|[\u0300-\u036f]", re.IGNORECASE)


@dataclass(slots=True)
class Pattern:
    flags: str = ""
    body: str = ""
    caveats: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"(?{self.flags}){self.body}" if self.flags else self.body


def translate(literal: str) -> Pattern:
    """`literal` is `/.../i` or `m{...}`."""
    source, flags = _unquote(literal)
    if "%{" in source and re.search(r"%\{[A-Z]\w*\}", source):
        raise NotCarried("It uses text that another rule captured.")
    if opening := re.match(r"\(\?([imsx]+)\)", source):
        source, flags = source[opening.end() :], flags + opening[1]
    pattern = Pattern(flags="".join(flag for flag in "ims" if flag in flags))
    pieces: list[str] = []
    for token in _TOKEN.finditer(source):
        text = token[0]
        if "x" in flags and text == "#":
            break
        if ("x" in flags and text.isspace()) or text.startswith("(?#"):
            continue
        # Perl's $ also holds before a last line break.
        pieces.append(r"\n?$" if text == "$" and "m" not in flags else _piece(token, pattern))
    pattern.body = "".join(pieces)
    if re.search(r"\(\?[isx-]*m[isx-]*[:)]", source) and not {"^", r"\n?$", "$"}.isdisjoint(pieces):
        raise NotCarried("It changes the sense of ^ and $ midway. Use the flag /m.")
    if any(a == r"\n?$" and b in (r"\n", r"\s", r"\W") for a, b in pairwise(pieces)):
        pattern.caveats.append("A line break after $ may count differently.")
    if _HIGH_BYTE.search(source) or not source.isascii():
        pattern.caveats.append("Bytes above 127 may differ where a charset is missing or wrong.")
    if _DECOMPOSED.search(source):
        pattern.caveats.append("A letter and a separate accent count as one accented letter.")
    return pattern


def from_glob(glob: str) -> str:
    """In SpamAssassin's lists, only `*` and `?` are special."""
    return re.sub(r"\*+", ".*", re.sub(r"[\\.+^$|(){}\[\]]", r"\\\g<0>", glob).replace("?", "."))


def _unquote(literal: str) -> tuple[str, str]:
    if opening := re.match(r"/|(?:m|qr)([^\w\s\\])", literal):
        closing = _CLOSING.get(opening[1], opening[1]) if opening[1] else "/"
        source, found, flags = literal[opening.end() :].rpartition(closing)
        if found and re.fullmatch("[imsxaudlpn]*", flags):
            return source, flags
    raise NotCarried("Its pattern is not of the form /.../i. An unescaped # starts a comment.")


def _piece(token: re.Match[str], pattern: Pattern) -> str:
    text = token[0]
    if token["set"]:
        return "".join(_SAME_IN_A_SET.get(each, _escape(each)) for each in _SET_TOKEN.findall(text))
    if token["repeat"]:
        text = text.replace(" ", "")
    if text == "(?>" or (token["repeat"] and len(text) > 1 and text.endswith("+")):
        pattern.caveats.append("A possessive part is now an ordinary one, which may match more.")
        text = "(?:" if text == "(?>" else text[:-1]
    if re.fullmatch(r"\(\?<?[=!]", text):
        raise NotCarried("It looks ahead or behind, which RE2 cannot. Two rules and `when` may do.")
    if re.fullmatch(r"\\[1-9gk]", text):
        raise NotCarried("It refers back to a group, which RE2 cannot.")
    if re.fullmatch(r"\(\?P?<\w+>", text):
        return "(?:"
    if text in (r"\Q", r"\C"):
        raise NotCarried(f"{text} means something else to RE2.")
    return _SAME.get(text, _escape(text).replace("{,", "{0,"))


def _escape(text: str) -> str:
    if re.fullmatch(r"\\x\w", text):
        return rf"\x0{text[2]}"
    return rf"\x{ord(text[2].upper()) ^ 64:02x}" if re.fullmatch(r"\\c[@-z]", text) else text
