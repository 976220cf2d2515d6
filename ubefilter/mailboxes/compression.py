"""Compressed mail, known by its first bytes, since Dovecot's files have no suffix."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

CHUNK_BYTES = 64 * 1024
MAGIC = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ\x00", b"\x28\xb5\x2f\xfd")

# Mail shrinks to a fifth or so, and a folder of near copies to a hundredth.
MAX_EXPANSION = 500


class DecompressionError(Exception):
    """The rest of a compressed file cannot be had."""


class _Rewound(io.RawIOBase):
    """A stream with its head put back, which counts what is taken from it."""

    def __init__(self, head: bytes, stream: BinaryIO) -> None:
        self._head = io.BytesIO(head)
        self._stream = stream
        self.taken = 0

    def read(self, size: int = -1, /) -> bytes:
        chunk = self._head.read(size)
        chunk += self._stream.read(size - len(chunk))
        self.taken += len(chunk)
        return chunk


def decompress(head: bytes, stream: BinaryIO, allowance: int) -> Iterator[bytes]:
    """The content in chunks. Past `allowance` bytes, it may expand MAX_EXPANSION times at most."""
    source = _Rewound(head, stream)
    chunks, fault = _open(head, source)
    produced = 0
    try:
        for chunk in chunks:
            yield chunk
            produced += len(chunk)
            if produced > allowance + MAX_EXPANSION * source.taken:
                raise DecompressionError(f"expands over {MAX_EXPANSION} times")
    except (OSError, EOFError, fault) as error:
        raise DecompressionError("damaged compressed file") from error


def _open(head: bytes, source: Any) -> tuple[Iterator[bytes], type[Exception]]:
    """The content, and what reading it raises on damaged data."""
    # Imported here because most runs need none of them, and `check` must start quickly.
    if head.startswith(MAGIC[0]):
        import gzip
        import zlib

        return _chunks(gzip.GzipFile(fileobj=source, mode="rb")), zlib.error
    if head.startswith(MAGIC[1]):
        import bz2

        return _chunks(bz2.BZ2File(source)), OSError
    if head.startswith(MAGIC[2]):
        import lzma

        return _chunks(lzma.LZMAFile(source)), lzma.LZMAError
    import zstandard

    return _unzstd(source, zstandard.ZstdDecompressor()), zstandard.ZstdError


def _chunks(reader: io.BufferedIOBase) -> Iterator[bytes]:
    return iter(partial(reader.read1, CHUNK_BYTES), b"")


def _unzstd(source: _Rewound, decompressor: Any) -> Iterator[bytes]:
    """The library's own stream reader takes a truncated file for a whole one."""
    frame = decompressor.decompressobj()
    # Small reads, because `decompress` has no limit on its output: each gives 8 MiB at most.
    while data := frame.unused_data or source.read(256):
        if frame.eof:
            frame = decompressor.decompressobj()
        if chunk := frame.decompress(data):
            yield chunk
    if not frame.eof:
        raise EOFError
