"""DKIM (RFC 6376), by dkimpy with bounded work.

dkimpy reads the signature and the key, and checks the header. The body is hashed here, since
dkimpy takes quadratic time in a run of spaces, and starts anew for each signature.
"""

import base64
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import dkim
from dkim.util import InvalidTagValueList, parse_tag_value

from ubefilter.config.patterns import canonical_domain
from ubefilter.senders.resolver import DnsFailure, Session

MAX_SIGNATURES = 5
MAX_SIGNATURES_READ = 20
MAX_HEADER_BYTES = 64 * 1024
MAX_BODY_BYTES = 10 * 1024 * 1024
MAX_BODY_LINES = 500_000
MAX_SIGNATURE_BYTES = 8 * 1024
MAX_SIGNED_FIELDS = 200
MAX_KEY_BYTES = 2048
"""Enough for 8,192 bits."""
MAX_EXPONENT = 2**64

_BLANK_LINE = re.compile(rb"\n\r?\n")
_LONG_GAP = re.compile(rb"\s{80}")
# RFC 8301 withdrew rsa-sha1.
_ALGORITHMS = (b"rsa-sha256", b"ed25519-sha256")
_read_key = lru_cache(256)(dkim.evaluate_pk)


@dataclass(frozen=True, slots=True)
class Signature:
    domain: str
    field: tuple[bytes, bytes]
    tags: dict[bytes, bytes]

    @property
    def key_name(self) -> str:
        return f"{self.tags.get(b's', b'').decode(errors='replace')}._domainkey.{self.domain}"


class SignedMessage:
    def __init__(self, raw: bytes, truncated: bool = False) -> None:
        blank = _BLANK_LINE.search(raw, 0, MAX_HEADER_BYTES)
        self._raw, self._body_start = raw, blank.end() if blank else len(raw)
        self._is_too_large = truncated or len(raw) - self._body_start > MAX_BODY_BYTES
        self._bodies: dict[bool, tuple[int, bytes]] = {}
        self._fields: list[tuple[bytes, bytes]] = []
        self.is_read = self._body_start <= MAX_HEADER_BYTES
        header = raw[: self._body_start] if self.is_read else b""
        if b"dkim-signature" in header.lower() and not header[:1].isspace():
            with suppress(dkim.MessageFormatError, IndexError):
                self._fields = dkim.rfc822_parse(header)[0]

    def signatures(self, wanted: Callable[[str], bool]) -> list[Signature]:
        """The topmost few whose signing domain is `wanted`."""
        found = []
        fields = [field for field in self._fields if field[0].lower() == b"dkim-signature"]
        for name, value in fields[:MAX_SIGNATURES_READ]:
            if len(value) > MAX_SIGNATURE_BYTES:
                continue
            with suppress(InvalidTagValueList):
                tags = parse_tag_value(value)
                domain = canonical_domain(tags.get(b"d", b"").decode(errors="replace"))
                if wanted(domain):
                    found.append(Signature(domain, (name, value), tags))
        return found[:MAX_SIGNATURES]

    def verify(self, signature: Signature, session: Session) -> tuple[str, str]:
        """The result, which is "pass", "fail" or "temperror", and the reason for it."""
        if self._is_too_large or self._raw.count(b"\n") > MAX_BODY_LINES:
            return "temperror", "the message is too large to check"
        try:
            fault = self._fault(signature, session)
        except DnsFailure as error:
            return "temperror", str(error)
        except Exception:  # On a stranger's bytes, dkimpy raises errors of many types.
            fault = "the signature has expired, or it or its key is malformed"
        return ("fail", fault) if fault else ("pass", "")

    def _fault(self, signature: Signature, session: Session) -> str | None:
        tags = dict(signature.tags)
        signed = [name.strip() for name in tags[b"h"].lower().split(b":")]
        if len(signed) > MAX_SIGNED_FIELDS or _LONG_GAP.search(signature.field[1]):
            return "the signature is malformed"
        dkim.validate_signature_fields(tags)
        if tags[b"a"] not in _ALGORITHMS or b"from" not in signed:
            return "the signature uses SHA-1, or does not cover From"
        length, digest = self._body(tags.get(b"c", b"").endswith(b"/relaxed"))
        # Anyone can add to a message whose signature stops short of its end (section 8.2).
        if int(tags.get(b"l", length)) != length:
            return "the signature covers only a part of the body"
        # Without this tag, dkimpy leaves the body alone.
        if digest != base64.b64decode(tags.pop(b"bh")):
            return "the body was changed after signing"
        keys = [key for key in session.get(signature.key_name, "TXT") if b"p=" in key]
        if not keys or len(keys[0]) > MAX_KEY_BYTES:
            return f"there is no usable key at {signature.key_name}"
        checker = dkim.DKIM()
        checker.headers = [field for field in self._fields if field[0].lower() in signed]
        key = _read_key(signature.key_name, keys[0])
        checker.pk, checker.keysize, checker.ktag, checker.seqtlsrpt = key
        if checker.ktag == b"rsa" and checker.pk["publicExponent"] > MAX_EXPONENT:
            return f"there is no usable key at {signature.key_name}"
        if not checker.verify_sig_process(tags, signed, signature.field, None):
            return "the header was changed after signing, or the key is another"
        return None

    def _body(self, is_relaxed: bool) -> tuple[int, bytes]:
        if is_relaxed not in self._bodies:
            body = canonical_body(self._raw[self._body_start :], is_relaxed)
            self._bodies[is_relaxed] = len(body), hashlib.sha256(body).digest()
        return self._bodies[is_relaxed]


def canonical_body(body: bytes, is_relaxed: bool) -> bytes:
    """Sections 3.4.3 and 3.4.4, in linear time."""
    body = body.replace(b"\r\n", b"\n")
    if is_relaxed:
        body = body.replace(b"\t", b" ")
        # Long runs first, so that a few quick passes do for any body.
        for run in (b" " * 256, b" " * 16, b"  "):
            while run in body:
                body = body.replace(run, b" ")
        body = body.replace(b" \n", b"\n").removesuffix(b" ")
    body = body.rstrip(b"\n")
    return body.replace(b"\n", b"\r\n") + b"\r\n" if body or not is_relaxed else b""
