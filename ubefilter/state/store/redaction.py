"""Taking a person's addresses out of a message that others still hold, however it is encoded."""

import base64
import binascii
import quopri
import re
from collections.abc import Callable, Sequence
from functools import partial

from ubefilter.mailboxes.owners import is_real_domain
from ubefilter.message.headers import header_end
from ubefilter.state.people import INNER_ESCAPE, WORD_START, Whom, ascii_end

_ERASED = "erased@erased.invalid"
_NAMED_ERASED = re.compile(
    rf'(?m)(?:"[^"\n]{{0,200}}"|(?<=[:,])[^:,<>\n]{{1,200}}+)\s*+(?=<{re.escape(_ERASED)}>)'
)
_FULL_NAME = re.compile(r"[^._]{2,}(?:[._][^._]{2,})+")
"""A local part that is no common word, as `info` or `anna` may be."""
_WORD_END = rf"(?![\w@+-]|{INNER_ESCAPE}|(?:[.=]|%3d)\w|&#)"

_Code = Callable[[bytes], bytes]
_Encoding = tuple[bytes, _Code, _Code]
"""The pattern of a piece that is so encoded, and how to decode and encode it."""

_WORDS: tuple[_Encoding, ...] = (
    (rb"(?<=\?[bB]\?)[\w+/=]++", base64.b64decode, base64.b64encode),
    (
        rb"(?<=\?[qQ]\?)[^?\s]++",
        partial(quopri.decodestring, header=True),
        lambda text: quopri.encodestring(text, header=True).replace(b"=\n", b""),
    ),
)
_BODIES: dict[bytes, _Encoding] = {
    b"base64": (rb"(?m)(?:^[\w+/]++={0,2}(?:\r?\n|\Z))++", base64.b64decode, base64.encodebytes),
    b"quoted-printable": (
        rb"(?m)^(?=.*=)(?:.*=\r?\n)*+[^\r\n]*+",
        quopri.decodestring,
        quopri.encodestring,
    ),
}


class Redactor:
    def __init__(self, whom: Whom) -> None:
        self._mention = whom.mention()
        self._clues = {ascii_end(domain).encode() for _, domain in whom.spellings()}
        # Phishing greets its victim as anna.may, and puts her address in its link in base64.
        own = [(local, f"{local}@{domain}") for local, domain in whom.spellings() if local]
        # The alias that she gave to a shop may be that shop's domain.
        logins = {x for x, _ in own if _FULL_NAME.fullmatch(x) and not is_real_domain(x)}
        encoded = {base64.b64encode(each.encode()).decode().rstrip("=") for _, each in own}
        words = "|".join(map(re.escape, sorted(logins | encoded))) or "(?!)"
        self._word = re.compile(f"{WORD_START}(?:{words}){_WORD_END}", re.IGNORECASE)
        self._clues |= {ascii_end(each).lower().encode() for each in logins | encoded}

    def redacted(self, raw: bytes) -> bytes:
        """All that does not name them stays as it is, byte for byte."""
        end, lower = header_end(raw), raw.lower()
        used = [each for name, each in _BODIES.items() if name in lower]
        return self._within(raw[:end], _WORDS) + self._within(raw[end:], [*_WORDS, *used])

    def _within(self, raw: bytes, encodings: Sequence[_Encoding]) -> bytes:
        for pattern, decode, encode in encodings:
            raw = re.sub(pattern, partial(self._encoded, decode, encode), raw)
        return self._plain(raw)

    def _encoded(self, decode: _Code, encode: _Code, found: re.Match[bytes]) -> bytes:
        try:
            text = decode(found[0])
        except binascii.Error:
            return found[0]
        return found[0] if (new := self._plain(text)) == text else encode(new)

    def _plain(self, raw: bytes) -> bytes:
        if not any(map(raw.lower().__contains__, self._clues)):
            return raw
        text, count = self._mention.subn(_ERASED, raw.decode(errors="surrogateescape"))
        text = self._word.sub("erased", _NAMED_ERASED.sub(" ", text) if count else text)
        return text.encode(errors="surrogateescape")
