"""DKIM signatures (RFC 6376), with bounded work. ARC's signatures are of the same kind.

dkimpy reads and validates the tags. Its own verifier takes quadratic time in a run
of spaces, hashes the body anew for each signature, and does RSA in Python.
"""

import hashlib
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import dkim
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key
from dkim.util import InvalidTagValueList, parse_tag_value

from ubefilter.config.patterns import canonical_domain
from ubefilter.lazy import cached_property
from ubefilter.message.headers import ANY_NAME, REST_OF_FIELD, Field, header_end, split_message
from ubefilter.message.mime import MAX_HEAD_BYTES, Message
from ubefilter.senders.proof import Result
from ubefilter.senders.resolver import DnsFailure, Session

MAX_SIGNATURES_READ = 20
MAX_SIGNATURE_BYTES = 8 * 1024
MAX_SIGNED_FIELDS = 200
LARGE_BYTES = 1024 * 1024
BLOCK_BYTES = 256 * 1024
MAX_FOOTER_BYTES = 2048
MIN_KEY_BITS = 1024
MAX_KEY_BYTES = 2048
"""Enough for 8,192 bits."""
MAX_EXPONENT = 2**64

_FIELD = re.compile(rb"^(%s[ \t]*+):(%s)" % (ANY_NAME, REST_OF_FIELD), re.MULTILINE)
_SIGNATURE_VALUE = re.compile(rb"((?:^|;)\s*+b\s*+=)[^;]*+")
_CANONICALISATION = re.compile(rb"(simple|relaxed)(?:/(simple|relaxed))?")
_SUBJECT_TAG = re.compile(rb"\[[^\[\]\n]{1,60}\]\s?")
# RFC 8301 withdrew rsa-sha1.
_KEY_TYPES = {b"rsa-sha256": RSAPublicKey, b"ed25519-sha256": Ed25519PublicKey}


class Invalid(Exception):
    """Why a signature does not hold."""


class TooLarge(Exception):
    """The header's signature holds, but the body cannot be checked."""


@dataclass(frozen=True, slots=True)
class Key:
    public: RSAPublicKey | Ed25519PublicKey
    flags: list[bytes]


class Signature:
    def __init__(self, field: Field) -> None:
        """A malformed one has no tags, and so never holds."""
        self.field = field
        self.tags: dict[bytes, bytes] = {}
        if len(field[1]) <= MAX_SIGNATURE_BYTES:
            with suppress(InvalidTagValueList):
                self.tags = parse_tag_value(field[1])
        self.domain = canonical_domain(self.tags.get(b"d", b"").decode(errors="replace"))
        selector = self.tags.get(b"s", b"").decode(errors="replace")
        self.key_name = f"{selector}._domainkey.{self.domain}"

    @cached_property
    def covered(self) -> list[bytes]:
        return _items(self.tags.get(b"h", b""))

    def validate(self, required: bytes, is_arc: bool = False) -> None:
        """`required` names the tags that it must have."""
        # dkimpy's patterns for these two take quadratic time in white space.
        tags = self.tags | {x: b"".join(self.tags[x].split()) for x in {b"b", b"bh"} & {*self.tags}}
        try:
            dkim.validate_signature_fields(tags, required.split(), is_arc)
        except (dkim.ValidationError, IndexError, ValueError):
            raise Invalid("the signature has expired, or is malformed") from None
        if tags[b"a"] not in _KEY_TYPES or len(self.covered) > MAX_SIGNED_FIELDS:
            raise Invalid("the signature uses SHA-1, or covers too many fields")

    def check(self, fields: list[Field], is_relaxed: bool, session: Session) -> Key:
        """The key with which it signs those fields, of which the last is its own (section 3.7)."""
        key = next(filter(None, map(_read_key, session.get(self.key_name, "TXT")[:3])), None)
        if key is None or not isinstance(key.public, _KEY_TYPES[self.tags[b"a"]]):
            raise Invalid(f"there is no usable key at {self.key_name}")
        own = fields[-1][0], _SIGNATURE_VALUE.sub(rb"\1", fields[-1][1])
        lines = (
            name
            + b":"
            + (b" ".join(value.split()) if is_relaxed else value.replace(b"\n", b"\r\n"))
            for name, value in (*fields[:-1], own)
        )
        data = b"\r\n".join(lines)
        try:
            if isinstance(key.public, RSAPublicKey):
                key.public.verify(b64decode(self.tags[b"b"]), data, PKCS1v15(), SHA256())
            else:
                key.public.verify(b64decode(self.tags[b"b"]), hashlib.sha256(data).digest())
        except (InvalidSignature, ValueError):
            raise Invalid("the header was changed after signing, or the key is another") from None
        return key


class SignedMessage:
    def __init__(self, message: Message, truncated: bool = False) -> None:
        self._message, self._raw, self._is_truncated = message, message.raw, truncated
        self._bodies: dict[bool, tuple[int, bytes, bytes]] = {}

    def fields(self, name: bytes) -> list[Field]:
        return [field for field in self._message.server_fields if field[0] == name]

    @cached_property
    def signatures(self) -> list[Signature]:
        return list(map(Signature, self.fields(b"dkim-signature")[:MAX_SIGNATURES_READ]))

    def verify(self, signature: Signature, session: Session, as_posted: bool = False) -> Result:
        """With `as_posted`, of the message without a list's footer and its tag in the subject."""
        result, reason = "pass", ""
        try:
            signature.validate(b"v a b bh d h s")
            if b"from" not in signature.covered:
                raise Invalid("the signature does not cover From")
            flags = self.check(signature, session, b"simple", as_posted).flags
            identity = signature.tags.get(b"i", b"").rpartition(b"@")[2].decode(errors="replace")
            if b"s" in flags and identity and canonical_domain(identity) != signature.domain:
                raise Invalid("the key may not sign for a subdomain")
            if b"y" in flags:
                result, reason = "neutral", "the key is marked as a test"
        except Invalid as error:
            result, reason = "fail", str(error)
        except (DnsFailure, TooLarge) as error:
            result, reason = "temperror", str(error)
        return Result("dkim", result, signature.domain, reason)

    def check(
        self, signature: Signature, session: Session, default: bytes, as_posted: bool = False
    ) -> Key:
        """The body and the header. `default` is the canonicalisation if it names none."""
        if not (form := _CANONICALISATION.fullmatch(signature.tags.get(b"c", default))):
            raise Invalid("the signature is malformed")
        is_relaxed = form[1] == b"relaxed"
        if self._is_truncated or len(self._raw) > LARGE_BYTES:
            # The header first, or a forger could have any signature excused by padding the body.
            signature.check(self._covered(signature, is_relaxed), is_relaxed, session)
        if self._is_truncated:
            raise TooLarge("the message is too large to check")
        length, digest, body = self._body(form[2] == b"relaxed")
        digests = _digests_without_footer(body) if as_posted and body else [digest]
        try:
            # Anyone can add to a message whose signature stops short of its end (section 8.2).
            if int(signature.tags.get(b"l", length)) != length and not as_posted:
                raise Invalid("the signature covers only a part of the body")
            if b64decode(signature.tags[b"bh"]) not in digests:
                raise Invalid("the body was changed after signing")
        except ValueError:
            raise Invalid("the signature is malformed") from None
        fields = self._covered(signature, is_relaxed)
        if as_posted:
            with suppress(Invalid):
                return signature.check(list(map(_untagged, fields)), is_relaxed, session)
        return signature.check(fields, is_relaxed, session)

    def _covered(self, signature: Signature, is_relaxed: bool) -> list[Field]:
        """Section 5.4.2, and last the signature. From counts once more, so a second breaks it."""
        # What follows a malformed line would be in neither the signed header nor the signed body.
        if not self._is_well_formed:
            raise Invalid("the header is malformed, or too large")
        names = signature.covered + [b"from"] * (b"from" in signature.covered)
        left: dict[bytes, list[Field]] = {name: [] for name in names}
        for field in self._message.server_fields:
            if field[0] in left:
                left[field[0]].append(field)
        fields = [*(left[name].pop() for name in names if left[name]), signature.field]
        return fields if is_relaxed else [self._as_written[field] for field in fields]

    @cached_property
    def _is_well_formed(self) -> bool:
        head = self._message.head
        return split_message(head, 0)[1] == len(head) < MAX_HEAD_BYTES

    @cached_property
    def _as_written(self) -> dict[Field, Field]:
        found = _FIELD.findall(self._message.head)
        return {(name.rstrip().lower(), value): (name, value) for name, value in found}

    def _body(self, is_relaxed: bool) -> tuple[int, bytes, bytes]:
        """Its length and hash, and itself if it is small enough for a list's post."""
        if is_relaxed not in self._bodies:
            start = self._raw.find(b"\n", header_end(self._raw)) + 1 or len(self._raw)
            length, digest, kept = 0, hashlib.sha256(), b""
            for block in canonical_body(memoryview(self._raw)[start:], is_relaxed):
                length += len(block)
                digest.update(block)
                kept = kept + block if length <= LARGE_BYTES else b""
            self._bodies[is_relaxed] = length, digest.digest(), kept
        return self._bodies[is_relaxed]


def canonical_body(body: memoryview, is_relaxed: bool) -> Iterator[bytes]:
    """Sections 3.4.3 and 3.4.4, in linear time, and in blocks so that no large body is copied."""
    open_end, line_ends, is_empty = b"", 0, True
    for at in range(0, len(body), BLOCK_BYTES):
        block = (open_end + body[at : at + BLOCK_BYTES]).replace(b"\r\n", b"\n")
        if is_relaxed:
            block = block.replace(b"\t", b" ")
            # Long runs first, so that a few quick passes do for any body.
            for run in (b" " * 256, b" " * 16, b"  "):
                while run in block:
                    block = block.replace(run, b" ")
            block = block.replace(b" \n", b"\n")
        # What follows decides whether these count, and so for the line ends before them.
        closed = block.removesuffix(b"\r") if at + BLOCK_BYTES < len(body) else block
        closed = closed.removesuffix(b" ") if is_relaxed else closed
        open_end = block[len(closed) :]
        if text := closed.rstrip(b"\n"):
            yield from (b"\r\n" * min(x, BLOCK_BYTES) for x in range(line_ends, 0, -BLOCK_BYTES))
            yield text.replace(b"\n", b"\r\n")
            line_ends, is_empty = 0, False
        line_ends += len(closed) - len(text)
    if not (is_empty and is_relaxed):
        yield b"\r\n"


def _digests_without_footer(body: bytes) -> Iterator[bytes]:
    """Of the body up to each of its last line ends."""
    so_far = hashlib.sha256(body[:-MAX_FOOTER_BYTES])
    for line in body[-MAX_FOOTER_BYTES:].splitlines(keepends=True):
        so_far.update(line)
        yield so_far.digest()


def _untagged(field: Field) -> Field:
    name, value = field
    return (name, _SUBJECT_TAG.sub(b"", value, 1)) if name.lower() == b"subject" else field


def _read_key(record: bytes) -> Key | None:
    return _parse_key(record) if len(record) <= MAX_KEY_BYTES else None


@lru_cache(256)
def _parse_key(record: bytes) -> Key | None:
    """Section 3.6.1. None if it is malformed, revoked, weak, or not for mail with SHA-256."""
    try:
        tags = parse_tag_value(record)
        kind, data = tags.get(b"k", b"rsa"), b64decode(tags[b"p"])
        load = {b"rsa": load_der_public_key, b"ed25519": Ed25519PublicKey.from_public_bytes}[kind]
        public = load(data)  # type: ignore[operator]
    except (InvalidTagValueList, KeyError, ValueError, UnsupportedAlgorithm):
        return None
    if kind == b"rsa" and not (
        isinstance(public, RSAPublicKey)
        and public.key_size >= MIN_KEY_BITS
        and public.public_numbers().e <= MAX_EXPONENT
    ):
        return None
    is_usable = (
        tags.get(b"v", b"DKIM1") == b"DKIM1"
        and b"sha256" in _items(tags.get(b"h", b"sha256"))
        and not {b"*", b"email"}.isdisjoint(_items(tags.get(b"s", b"*")))
    )
    return Key(public, _items(tags.get(b"t", b""))) if is_usable else None


def _items(value: bytes) -> list[bytes]:
    return [item.strip() for item in value.lower().split(b":")]
