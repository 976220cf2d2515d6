"""What a trusted host says of the From domain, in Authentication-Results (RFC 8601)."""

import re
from collections.abc import Collection, Iterator

from ubefilter.config.patterns import canonical_domain
from ubefilter.senders.header import Header
from ubefilter.senders.proof import Outcome, Proof, Result, is_aligned

MAX_FIELDS = 10
MAX_FIELD_LENGTH = 16 * 1024

_PIECE = re.compile(r'\\.|[()";]|[^\\()";]+', re.DOTALL)
# For each method, the properties that name the domain that it checked, by preference.
_IDENTITIES = {
    "dmarc": ("header.from",),
    "dkim": ("header.d", "header.i"),
    "spf": ("smtp.mailfrom",),
}
# What the programs of one host write between their Authentication-Results fields.
_BETWEEN = (b"x-", b"arc-", b"dkim-filter", b"dmarc-filter", b"received-spf")


def trusted_results(header: Header, trusted_ids: Collection[str]) -> list[Result] | None:
    """The results that a trusted host itself added; None if it added no field.

    A forged field can lie right below the host's own. So each method is believed only from the
    topmost field that names it, and DMARC only above DKIM, since it is worked out afterwards.
    """
    found: list[Result] | None = None
    settled: set[str] = set()
    for results in _own_fields(header, trusted_ids):
        found = (found or []) + [each for each in results if each.method not in settled]
        settled |= {each.method for each in results}
        if "dkim" in settled:
            settled.add("dmarc")
    return found


def proof_from(results: list[Result], domain: str) -> Proof:
    own = [each for each in results if is_aligned(each.domain, domain)]
    said = f"the trusted host found {', '.join(map(str, results[:5])) or 'nothing'}"
    if any(each.method == "dmarc" and each.result == "fail" for each in results):
        return Proof(Outcome.FAIL, said)
    if passed := [each for each in own if each.result == "pass"]:
        return Proof(Outcome.PASS, f"the trusted host found {passed[0]}")
    if any(each.result == "temperror" for each in results):
        return Proof(Outcome.UNKNOWN, said)
    return Proof(Outcome.NONE, f"{said}, and no pass for {domain}")


def _own_fields(header: Header, trusted_ids: Collection[str]) -> Iterator[list[Result]]:
    """The topmost trusted field, and those that follow it within the same hop and job."""
    is_within, count, job = False, 0, ""
    for name, value in header.fields:
        if name != b"authentication-results":
            if is_within and not name.startswith(_BETWEEN):
                return
            continue
        if (count := count + 1) > MAX_FIELDS:
            return
        opening, *statements = _statements(value[:MAX_FIELD_LENGTH].decode(errors="replace"))
        # OpenDKIM's and OpenDMARC's AuthservIDWithJobID add a slash and the queue id.
        host, _, suffix = opening[0].partition("/") if opening else ("", "", "")
        if canonical_domain(host) not in trusted_ids:
            if is_within:
                return
            continue
        if job and suffix and suffix != job:
            return
        is_within, job = True, job or suffix
        whole = statements if len(value) <= MAX_FIELD_LENGTH else statements[:-1]
        yield [result for words in whole if (result := _result(words))]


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


def _result(words: list[str]) -> Result | None:
    method, _, result = words[0].partition("=") if words else ("", "", "")
    method = method.partition("/")[0]
    if method not in _IDENTITIES:
        return None
    properties = dict(word.partition("=")[::2] for word in reversed(words[1:]))
    identity = next((properties[name] for name in _IDENTITIES[method] if name in properties), "")
    return Result(method, result, canonical_domain(identity.rpartition("@")[2]))
