"""The arguments of MAIL and RCPT, kept as the client spelt them (RFC 5321 4.1.2)."""

import re
from collections.abc import Container

from msgspec import Struct

from ubefilter.servers.proxy import replies
from ubefilter.servers.proxy.replies import Refusal

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
# Postfix passes on what its own clients send, such as a path without brackets or with two pairs.
_ARGUMENT = re.compile(
    rf'(FROM|TO): *+(?:<((?:{_QUOTED}|[^">])*+>?)>|((?:{_QUOTED}|[^"<> ])++))((?: .*)?)',
    re.IGNORECASE | re.ASCII,
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_SOURCE_ROUTE = re.compile(r'\A@[^:"]*:')
_SIZE = re.compile(r"[0-9]{1,20}")
# Servers read % and ! in a local part, and @ in a quoted one, as a route to somewhere else.
_PLAIN_MAILBOX = re.compile(r'(?:[^@%!"\\()<>,;: ]+|"[^@%!"\\<>]+")@([^@%!"\\()<>,;: ]+)')

# The extension that each parameter belongs to. Nothing offers "": we cannot vouch for AUTH=.
_EXTENSIONS = {
    "FROM": {
        "SIZE": "SIZE",
        "BODY": "8BITMIME",
        "SMTPUTF8": "SMTPUTF8",
        "RET": "DSN",
        "ENVID": "DSN",
        "AUTH": "",
    },
    "TO": {"NOTIFY": "DSN", "ORCPT": "DSN"},
}


class Argument(Struct, frozen=True):
    address: str
    """Without its brackets; empty for the null sender."""
    parameters: tuple[tuple[str, str], ...]
    """Each as (its extension, its text)."""
    size: int
    """What SIZE= declares, or 0."""

    def spell(self, offers: Container[str]) -> str:
        """For a server with these extensions. Postfix passes on parameters that nobody offered."""
        kept = [text for extension, text in self.parameters if extension in offers]
        return " ".join([f"<{self.address}>", *kept])

    @property
    def final_domain(self) -> str | None:
        """The address's domain, unless a server might relay the address to another."""
        plain = _PLAIN_MAILBOX.fullmatch(self.address)
        return plain[1] if plain else None


def parse_argument(keyword: str, text: str) -> Argument:
    """`keyword` is FROM or TO."""
    text = text.replace("\t", " ")
    found = _ARGUMENT.fullmatch(text)
    if not found or found[1].upper() != keyword or _CONTROL.search(text):
        raise Refusal(replies.BAD_SYNTAX)
    # RFC 5321 appendix C: a source route is to be ignored.
    address = found[2] or found[3] or ""
    if address.startswith("@"):
        address = _SOURCE_ROUTE.sub("", address)
    if keyword == "TO" and not address:
        raise Refusal(replies.BAD_SYNTAX)
    parameters, size = [], 0
    for parameter in filter(None, found[4].split(" ")):
        name, _, value = parameter.upper().partition("=")
        extension = _EXTENSIONS[keyword].get(name)
        if extension is None or (name == "BODY" and value not in ("7BIT", "8BITMIME")):
            raise Refusal(replies.UNKNOWN_PARAMETER)
        if name == "SIZE":
            if not _SIZE.fullmatch(value):
                raise Refusal(replies.BAD_SYNTAX)
            size = int(value)
        parameters.append((extension, parameter))
    return Argument(address, tuple(parameters), size)
