"""A message's header fields: where they end, and what their values say."""

import binascii
import re
from itertools import islice

from ubefilter.message.charsets import decode

# As in Postfix, the first line that is neither a field nor its continuation starts the body.
_NAME = rb"[!-9;-~]++"
_VALUE = rb".*+(?:\n[ \t].*+)*+"
_FIELD = re.compile(rb"(%s)[ \t]*+:(%s)" % (_NAME, _VALUE))
_BLOCK = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:>?From (?![ \t]*:).*+\n)*+((?:%s[ \t]*+:%s\n?)*+)(?:\r?\n)?"
    % (_NAME, _VALUE)
)

_ENCODED_WORD = re.compile(rb"=\?([^?\s*]++)[^?\s]*+\?([bqBQ])\?([^?]*+)\?=(?:\s++(?==\?))?")
MAX_BASE64_RUNS = 1000
_NOT_BASE64 = bytes(
    byte for byte in range(256) if not re.fullmatch(rb"[A-Za-z0-9+/]", bytes([byte]))
)

_VERDICT = (
    r"(?:(?:possible|probable|probably|potential|suspected|likely|maybe)[ _-]?)?"
    r"(?:spam|junk|ube|uce|bulk|phishing|virus|unsure|ham)(?:[ _-]?(?:e-?mail|mail|suspected))?"
    r"(?![a-z])(?:[ :=?!_(/)%.,\d-]|high|medium|low|score){0,24}"
)
_SUBJECT_TAG = re.compile(
    rf"(?:[\[{{(<*]{{1,9}}[!?]{{0,3}} ?{_VERDICT}[\]}})>*]{{1,9}}(?: ?[(\[][\d./ ]{{1,12}}[)\]])?"
    r"|^\s*(?:spam|junk)(?:-(?:low|med|medium|high))? ?:)\s*",
    re.IGNORECASE,
)


def split_message(raw: bytes, limit: int | None = None) -> tuple[list[tuple[bytes, bytes]], int]:
    """The first `limit` fields as (lower-case name, raw value), and the body's offset."""
    return split_part(raw, 0, len(raw), limit)


def split_part(
    raw: bytes, start: int, end: int, limit: int | None
) -> tuple[list[tuple[bytes, bytes]], int]:
    """`split_message` for the MIME part that lies in `raw[start:end]`."""
    block = _BLOCK.match(raw, start, end)
    assert block is not None  # every piece of the pattern is optional
    first, last = block.span(1)
    if limit is None or last - first <= 100 * limit:
        fields = _FIELD.findall(raw, first, last)[:limit]
    else:
        fields = [field.groups() for field in islice(_FIELD.finditer(raw, first, last), limit)]
    return [(name.lower(), value) for name, value in fields], block.end()


def decode_base64(data: bytes) -> bytes:
    """Whatever can be read of it: real mail has lost padding, stray bytes and added footers."""
    # Some senders encode line by line, so padding may end a run anywhere.
    return b"".join(map(_decode_run, data.split(b"=", MAX_BASE64_RUNS)))


def _decode_run(data: bytes) -> bytes:
    letters = data.translate(None, _NOT_BASE64)
    return binascii.a2b_base64(letters[: len(letters) - (len(letters) % 4 == 1)] + b"==")


def decode_value(value: bytes, charset: str) -> str:
    """A field's text (RFC 2047). `charset` is for raw 8-bit bytes, which have no label."""
    # Postfix cuts a value at NUL before a milter sees it.
    value = value.partition(b"\0")[0]
    if b"=?" not in value:
        return _decode_raw(value, charset)
    pieces = _ENCODED_WORD.split(value)
    text = [_decode_raw(pieces[0], charset)]
    pending = b""
    for at in range(1, len(pieces), 4):
        label, encoding, payload, between = pieces[at : at + 4]
        is_base64 = encoding in b"bB"
        pending += decode_base64(payload) if is_base64 else binascii.a2b_qp(payload, header=True)
        # Senders split one character across two words, so decode a run of them together.
        if between or pieces[at + 4 : at + 5] != [label]:
            text += [decode(pending, label.decode("latin-1")), _decode_raw(between, charset)]
            pending = b""
    return "".join(text)


def _decode_raw(value: bytes, charset: str) -> str:
    return value.decode("ascii") if value.isascii() else decode(value, charset)


def strip_subject_tags(subject: str) -> str:
    """The subject without marks such as `[SPAM]` or `***SPAM***` that a filter left."""
    return _SUBJECT_TAG.sub("", subject)
