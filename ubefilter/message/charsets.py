"""Bytes to text, reading a charset label as mail clients do."""

import codecs
import re
from encodings.aliases import aliases
from functools import cache, lru_cache

import webencodings

MAX_LABEL_CHARS = 40
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def decode(data: bytes, charset: str) -> str:
    return _decode(data, _mail_codec(charset[:MAX_LABEL_CHARS]))


def decode_as_browser(data: bytes, charset: str) -> str:
    """With only the labels that browsers know. Stored digests rest on it, so it never changes."""
    return _decode(data, _browser_codec(charset[:MAX_LABEL_CHARS]) or "utf-8")


def _decode(data: bytes, codec: str) -> str:
    # As in mail clients, a byte order mark outranks the label.
    return data.decode("utf-16" if data.startswith(_UTF16_MARKS) else codec, "replace")


@lru_cache(maxsize=256)
def _browser_codec(label: str) -> str | None:
    encoding = webencodings.lookup(label)
    # "replacement" is how browsers refuse ISO-2022-KR and others; it would erase the text.
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return None
    return str(encoding.codec_info.name)


@lru_cache(maxsize=256)
def _mail_codec(label: str) -> str:
    return _browser_codec(label) or _python_codecs().get(_plain(label), "utf-8")


@cache
def _python_codecs() -> dict[str, str]:
    """Python's own table of labels. `codecs.lookup` would keep every unknown one for ever."""
    # A client that doesn't know a label shows ASCII as it is, so no label may garble ASCII.
    garbling = re.compile(r".*_codec|rot_13|mbcs|utf_(16|32).*|cp(037|273|424|500|1026|1140)")
    return {
        _plain(label): codec
        for alias, codec in aliases.items()
        if not garbling.fullmatch(codec)
        for label in (alias, codec)
    }


def _plain(label: str) -> str:
    """`X-Win-1251`, `cp_1251` and `1251` name one thing."""
    return re.sub(r"^(x-)?(windows|win|cp)?|[^a-z0-9]", "", label.lower())
