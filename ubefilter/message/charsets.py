"""Bytes to text, reading a charset label as mail clients do."""

import codecs
from functools import lru_cache

import webencodings


@lru_cache(maxsize=256)
def _codec(label: str) -> str:
    encoding = webencodings.lookup(label)
    # "replacement" is how browsers refuse ISO-2022-KR and others; it would erase the text.
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return "utf-8"
    return str(encoding.codec_info.name)


def decode(data: bytes, charset: str) -> str:
    # As in mail clients, a byte order mark outranks the label.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    return codecs.decode(data, _codec(charset[:40]), "replace")
