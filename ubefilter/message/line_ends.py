"""Line ends in large messages. Python finds two bytes ten times as slowly as it finds one."""

import numpy as np

_SHORT_BYTES = 4096


def count_pairs(data: bytes, pair: bytes) -> int:
    """`data.count(pair)`, for two bytes that differ."""
    if len(data) < _SHORT_BYTES:
        return data.count(pair)
    wanted, found = int.from_bytes(pair, "little"), 0
    for start in (0, 1):
        pairs = np.frombuffer(data, "<u2", (len(data) - start) // 2, start)
        found += int(np.count_nonzero(pairs == wanted))
    return found


def with_lf(raw: bytes) -> bytes:
    """One kind of line end, so that every limit cuts at the same place for files and for SMTP."""
    if b"\r" not in raw:
        return raw
    line_ends = count_pairs(raw, b"\r\n")
    if len(stripped := raw.replace(b"\r", b"")) == len(raw) - line_ends:
        return stripped
    del stripped  # It may be large.
    return raw.replace(b"\r\n", b"\n")
