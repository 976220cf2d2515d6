"""A digest that knows a message again, wherever it was kept and whatever was added on the way."""

import hashlib
import re

from ubefilter.message.headers import decode_value, split_message, strip_subject_tags

MAX_FIELDS = 10_000
MAX_SUBJECT_BYTES = 10_000
# Decoding is slow, so later Subject fields count as they stand. A sound message has one.
MAX_DECODED_SUBJECTS = 5

# Servers and filters may add any field, so only these, which the author wrote, count.
_AUTHORS_FIELDS = (b"message-id", b"date", b"from", b"to", b"cc", b"subject")
_MBOX_QUOTING = re.compile(rb"^>+(?=From )", re.MULTILINE)


def identity(raw: bytes) -> bytes:
    """The corrections store keeps these digests, so a change here is a change of its format."""
    raw = raw.replace(b"\r\n", b"\n")
    fields, body_offset = split_message(raw, MAX_FIELDS)
    digest = hashlib.sha256()
    own = (field for field in fields if field[0] in _AUTHORS_FIELDS)
    subjects = 0
    for name, value in sorted(own, key=lambda field: field[0]):
        subjects += name == b"subject"
        is_decoded = name == b"subject" and subjects <= MAX_DECODED_SUBJECTS
        # Without white space, since relays fold long fields anew.
        if text := b"".join((_subject(value) if is_decoded else value).split()):
            digest.update(b"%s:%s\n" % (name, text))
    body = raw[body_offset:].rstrip()
    digest.update(b"\n")
    digest.update(_MBOX_QUOTING.sub(b"", body) if b">From " in body else body)
    return digest.digest()


def _subject(value: bytes) -> bytes:
    # Decoded, since a filter that tags a subject may encode it afresh.
    value = value[:MAX_SUBJECT_BYTES]
    text = decode_value(value, "utf-8")
    if "\N{REPLACEMENT CHARACTER}" in text:
        text = decode_value(value, "latin1")
    return strip_subject_tags(" ".join(text.split())).encode(errors="replace")
