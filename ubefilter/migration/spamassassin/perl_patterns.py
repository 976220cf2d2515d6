"""From a Perl pattern on bytes to an RE2 pattern on text."""

import re
from dataclasses import dataclass, field

from ubefilter.migration.spamassassin.lines import NotCarried

_CLOSING = {"{": "}", "(": ")", "<": ">", "[": "]"}
_HIGH_BYTE = r"\\x(?:[89a-fA-F][0-9a-fA-F]|\{[89a-fA-F][0-9a-fA-F]\})|\\[23][0-7][0-7]"
_ESCAPE = r"\\x\{\w+\}|\\x[0-9a-fA-F]{1,2}|\\[pP]\{\^?\w+\}|\\[01][0-7][0-7]|\\c?."
_TOKEN = re.compile(
    rf"(?P<bytes>(?:{_HIGH_BYTE})+)"
    r"|(?P<set>\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]?)"
    r"|(?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\}|\{,\d+\})[+?]?)"
    rf"|{_ESCAPE}|\(\?#[^)]*\)?|\(\?P?<\w+>|\(\?<?[=!>]|\(\?|."
)
_SET_TOKEN = re.compile(
    rf"(?P<upper>\\x(?:7f|80|a0)-\\xff|\\200-\\377)|(?P<bytes>{_HIGH_BYTE})|(?-i:{_ESCAPE})|.",
    re.IGNORECASE,
)
_SAME_IN_A_SET = {r"\e": r"\x1b", r"\b": r"\x08", r"\h": r" \t"}
_SAME = {r"\e": r"\x1b", r"\h": r"[ \t]", r"\H": r"[^ \t]", r"\N": r"[^\n]", r"\K": "", r"\/": "/"}


@dataclass(slots=True)
class Pattern:
    flags: str = ""
    body: str = ""
    caveats: list[str] = field(default_factory=list)
    needs_line_break: bool = False

    def __str__(self) -> str:
        return f"(?{self.flags}){self.body}" if self.flags else self.body


def translate(literal: str, as_whole: bool) -> Pattern:
    """`literal` is `/.../i` or `m{...}`.

    Our `^` and `$` hold at each line. That is Perl's sense too where SpamAssassin tries one line
    at a time, but not where it tries the text `as_whole`.
    """
    source, flags = _unquote(literal)
    if "%{" in source and re.search(r"%\{[A-Z]\w*\}", source):
        raise NotCarried("It uses text that another rule captured.")
    anchors = {r"\A": "^", r"\z": "$", r"\Z": "$"}
    if as_whole:
        anchors = {r"\Z": r"\n?\z"} | ({} if "m" in flags else {"^": r"\A", "$": r"\n?\z"})
    else:
        source = re.sub(r"(?<!\\)\\n(?:\$|\\[zZ])?\Z", "$", source)
    pattern = Pattern(flags="".join(flag for flag in "is" if flag in flags))
    pieces: list[str] = []
    previous = None
    for token in _TOKEN.finditer(source):
        text = token[0]
        if "x" in flags and text == "#":
            break
        if ("x" in flags and text.isspace()) or text.startswith("(?#"):
            continue
        if token["repeat"] and previous == "bytes":
            # There it repeats the last byte alone.
            pattern.caveats.append("It repeats a whole character in place of a byte.")
        pieces.append(anchors.get(text) or _piece(token, pattern))
        previous = token.lastgroup
    pattern.body = "".join(pieces)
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
    if token["bytes"]:
        return _characters(text, pattern)
    if token["set"]:
        return "".join(_set_piece(each, pattern) for each in _SET_TOKEN.finditer(text))
    if text == "(?>" or (token["repeat"] and len(text) > 1 and text.endswith("+")):
        pattern.caveats.append("Its possessive part is an ordinary one, which may match more.")
        text = "(?:" if text == "(?>" else text[:-1]
    if re.fullmatch(r"\(\?<?[=!]", text):
        raise NotCarried("It looks ahead or behind, which RE2 cannot. Two rules and `when` may do.")
    if re.fullmatch(r"\\[1-9gk]", text):
        raise NotCarried("It refers back to a group, which RE2 cannot.")
    if re.fullmatch(r"\(\?P?<\w+>", text):
        return "(?:"
    pattern.needs_line_break |= text == r"\n"
    return _SAME.get(text, _escape(text).replace("{,", "{0,"))


def _set_piece(token: re.Match[str], pattern: Pattern) -> str:
    if token["upper"]:
        pattern.caveats.append("It counts characters outside ASCII in place of their bytes.")
        return token[0][:4] + r"-\x{10ffff}"
    if token["bytes"]:
        return _characters(token[0], pattern)
    return _SAME_IN_A_SET.get(token[0], _escape(token[0]))


def _escape(text: str) -> str:
    if re.fullmatch(r"\\x\w", text):
        return rf"\x0{text[2]}"
    return rf"\x{ord(text[2].upper()) ^ 64:02x}" if re.fullmatch(r"\\c[@-z]", text) else text


def _characters(escapes: str, pattern: Pattern) -> str:
    codes = (each.strip("{}") for each in escapes.replace("x{", "x").split("\\")[1:])
    data = bytes(int(code[1:], 16) if code[0] in "xX" else int(code, 8) for code in codes)
    try:
        text = data.decode()
    except UnicodeDecodeError:
        if min(data) < 0xA0:
            raise NotCarried("It matches parts of characters. Write the characters.") from None
        pattern.caveats.append("Its bytes above 127 are read as Latin-1 characters.")
        text = data.decode("latin-1")
    return "".join(each if each.isprintable() else rf"\x{{{ord(each):x}}}" for each in text)
