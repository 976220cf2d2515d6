"""The part of a host name that someone registered, by the public suffix list.

The list comes with `publicsuffixlist`, whose own loader takes longer than judging a message.
So only the rules of the top-level domain at hand are read. A test holds the two ways equal.
"""

from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

MAX_SUFFIX_LABELS = 8
"""The list's longest rule has seven."""


def registered_domain(host: str, *, private: bool = True) -> str:
    """`example.co.uk` for `Mail.Example.co.uk.`. A suffix or an IP address stays whole.

    With `private`, a hosting service's customers are apart, as in `example.github.io`.
    """
    labels = host.lower().removesuffix(".").rsplit(".", MAX_SUFFIX_LABELS)
    if len(labels) <= 2 or labels[-1].isdigit():
        return ".".join(labels)
    names = list(map(in_unicode, labels)) if "xn--" in host.lower() else labels
    rules = _rules(names[-1][:63], private)
    for at in range(len(labels) - 1):
        suffix = ".".join(names[at:])
        if f"!{suffix}" in rules:
            return ".".join(labels[at:])
        if suffix in rules or f"*.{suffix.partition('.')[2]}" in rules:
            return ".".join(labels[max(at - 1, 0) :])
    return ".".join(labels[-2:])


@lru_cache(maxsize=512)
def _rules(top_level: str, private: bool) -> frozenset[str]:
    """The lines of the list that end in that top-level domain."""
    pieces = _list(private).split(f".{top_level}\n".encode(errors="replace"))[:-1]
    starts = (piece[piece.rfind(b"\n") + 1 :].decode() for piece in pieces)
    return frozenset(f"{start}.{top_level}" for start in starts)


@cache
def _list(private: bool) -> bytes:
    from publicsuffixlist import PSLFILE

    data = Path(PSLFILE).read_bytes()
    return data if private else data.partition(b"===BEGIN PRIVATE")[0]


def in_unicode(label: str) -> str:
    """One that is not valid Punycode stays as it is."""
    if label.startswith("xn--") and len(label) < 64:
        with suppress(UnicodeError):
            return label[4:].encode().decode("punycode")
    return label
