"""A message on the wire (RFC 5321 4.5.2), handled in blocks so that short lines cost nothing."""

from collections.abc import Iterable, Iterator

import numpy as np

from ubefilter.message.line_ends import count_pairs

_END = b"\r\n.\r\n"
_CR, _LF = (np.array(code, np.uint8) for code in b"\r\n")


class DataReader:
    """Turns what follows DATA into the message, however the network cuts it up.

    Only CRLF.CRLF ends it. A bare CR or LF becomes CRLF, so that no server after us can see an
    end where we saw none.
    """

    def __init__(self) -> None:
        self.rest: bytes | None = None
        """Once the message has ended, the bytes that followed it."""
        self._before = b"\r\n"
        self._undecided = b""
        self._after_cr = False

    def feed(self, block: bytes) -> bytes:
        """The next part of the message."""
        window = self._before + self._undecided + block
        # Searching is slow, and the only line that starts with a dot is most often the last.
        dots = count_pairs(window, b"\n.")
        if dots == 1 and window.endswith(_END):
            end, dots = len(window) - len(_END), 0
        else:
            end = window.find(_END) if dots else -1
        if end >= 0:
            cut, self.rest = end + 2, window[end + len(_END) :]
        elif window.endswith((b"\n.", b"\n.\r")):
            cut = window.rindex(b".")
        else:
            cut = len(window)
        decided, self._undecided = window[:cut], window[cut:]
        self._before = decided[-2:]
        return self._mend_line_ends((_unstuffed(decided) if dots else decided)[2:])

    def _mend_line_ends(self, text: bytes) -> bytes:
        """A run of CRs, with or without an LF after it, is one line end."""
        if not text:
            return text
        continued, self._after_cr = self._after_cr, text.endswith(b"\r")
        if continued:
            text = text.lstrip(b"\r").removeprefix(b"\n")
        if not (text.startswith(b"\n") or _has_bare_line_end(text)):
            return text + b"\n" if text.endswith(b"\r") else text
        while b"\r\r" in text:
            text = text.replace(b"\r\r", b"\r")
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n")


def _has_bare_line_end(text: bytes) -> bool:
    """A first LF and a last CR do not count, since their other halves may lie outside."""
    codes = np.frombuffer(text, np.uint8)
    return bool((codes[:-1] == _CR).tobytes() != (codes[1:] == _LF).tobytes())


def _unstuffed(text: bytes) -> bytes:
    """Not with a regular expression, which takes seconds if millions of lines have a dot."""
    if _has_bare_line_end(text):
        # A client that ends its lines with bare LF doubles the dots after those too.
        text = text.replace(b"\r\n..", b"\r\n...").replace(b"\n..", b"\n.")
    return text.replace(b"\r\n.", b"\r\n")


def on_the_wire(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The blocks of a CRLF message, dot-stuffed, with the final dot in the last of them."""
    ready, last = b"", b"\n"
    for block in filter(None, blocks):
        if ready:
            yield ready
        ready = block.replace(b"\n.", b"\n..") if count_pairs(block, b"\n.") else block
        if last == b"\n" and block.startswith(b"."):
            ready = b"." + ready
        last = block[-1:]
    yield ready + (b".\r\n" if last == b"\n" else _END)
