"""Whether a trusted host vouches for the From domain, in Authentication-Results (RFC 8601)."""

import re
from collections.abc import Collection, Iterable

from ubefilter.config.patterns import canonical_domain

MAX_FIELD_LENGTH = 16 * 1024

_PIECE = re.compile(r'\\.|[()";]|[^\\()";]+', re.DOTALL)
# For each method, the properties that name the domain that it checked, by preference.
_IDENTITIES = {
    "dmarc": ("header.from",),
    "dkim": ("header.d", "header.i"),
    "spf": ("smtp.mailfrom",),
}


def has_aligned_pass(fields: Iterable[str], trusted_ids: Collection[str], domain: str) -> bool:
    """Only a trusted host's topmost field counts: any below it may have come with the message."""
    for field in fields:
        host, *results = _statements(field[:MAX_FIELD_LENGTH])
        if host and canonical_domain(host[0]) in trusted_ids:
            whole = results if len(field) <= MAX_FIELD_LENGTH else results[:-1]
            return any(_vouches(words, domain) for words in whole)
    return False


def _statements(field: str) -> list[list[str]]:
    """The words between semicolons. Comments and quoted text echo the sender, so they are inert."""
    statements: list[list[str]] = [[]]
    depth, quoted = 0, False
    for piece in _PIECE.findall(field):
        if quoted:
            quoted = piece != '"'
            statements[-1].append(re.sub(r"[\s=]", "_", piece) if quoted else "")
        elif piece == "(" or depth:
            depth += (piece == "(") - (piece == ")")
            statements[-1].append(" ")
        elif piece == '"':
            quoted = True
        elif piece == ";":
            statements.append([])
        else:
            statements[-1].append(piece)
    lines = (" ".join("".join(pieces).lower().split()) for pieces in statements)
    return [re.sub(" ?= ?", "=", line).split() for line in lines]


def _vouches(words: list[str], domain: str) -> bool:
    method, _, result = words[0].partition("=") if words else ("", "", "")
    if result != "pass":
        return False
    properties = dict(word.partition("=")[::2] for word in reversed(words[1:]))
    for name in _IDENTITIES.get(method.partition("/")[0], ()):
        if name in properties:
            checked = canonical_domain(properties[name].rpartition("@")[2])
            return "." in checked and (domain == checked or domain.endswith(f".{checked}"))
    return False
