"""Who sent a message: as seen, as told by XFORWARD, and as written into a Received header."""

import re
import time
from collections.abc import Iterator
from email.utils import formatdate
from functools import lru_cache

from msgspec import Struct

from ubefilter.config.patterns import plain_address
from ubefilter.servers.proxy import replies
from ubefilter.servers.proxy.replies import Refusal

XFORWARD_NAMES = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")
MAX_HOPS = 50
"""Postfix's own limit on Received headers."""

_XFORWARD_VALUE = re.compile(r"[!-~]{1,255}")
_NOT_IN_HOSTNAME = re.compile(r"[^A-Za-z0-9._:\[\]-]")
_RECEIVED_BY = re.compile(rb"(?:^|\s)by\s+([^\s;]+)", re.IGNORECASE)
# Postfix takes brackets out of the HELO name, and line ends out of all that a client chooses.
_RECEIVED_LOGIN = re.compile(
    rb" from .*\[(?:IPv6:)?([^\]\s]++)\][:\d]*+\)\r\n(?:\t[( ].*+\n)*?"
    rb"\t\(Authenticated sender: (.+)\)\r\n\tby "
)


def parse_xforward(argument: str) -> dict[str, str]:
    """The attributes of Postfix's XFORWARD command. Values stay xtext-encoded."""
    pairs = [word.partition("=") for word in argument.split()]
    attributes = {name.upper(): value for name, _, value in pairs}
    if not attributes or not all(name in XFORWARD_NAMES for name in attributes):
        raise Refusal(replies.BAD_SYNTAX)
    # An odd value comes from the peer's own client, and is no reason to refuse the peer.
    return {
        name: value if _XFORWARD_VALUE.fullmatch(value) else "[UNAVAILABLE]"
        for name, value in attributes.items()
    }


@lru_cache(1)
def _date(second: int) -> str:
    return formatdate(second, localtime=True)


def printable_hostname(name: str) -> str:
    return _NOT_IN_HOSTNAME.sub("?", name[:255])


class Origin(Struct, frozen=True):
    address: str | None
    """The peer's IP address, or the one that its PROXY header gave."""
    trusted: bool
    hello: str
    protocol: str
    """As RFC 3848 names it: SMTP, ESMTP, ESMTPS, LMTP or LMTPS."""
    xforward: dict[str, str] = {}

    @property
    def lmtp(self) -> bool:
        return self.protocol.startswith("LMTP")

    @property
    def client_address(self) -> str | None:
        """For the policy. A trusted peer relays for others, so its own address says nothing."""
        if not self.trusted:
            return self.address
        return plain_address(self.xforward.get("ADDR", ""))

    @property
    def client_hello(self) -> str | None:
        """For the policy, like `client_address`."""
        told = self.xforward.get("HELO", "[UNAVAILABLE]") if self.trusted else self.hello
        return None if told.upper() == "[UNAVAILABLE]" else told

    def xforward_commands(self, offered: str) -> Iterator[str]:
        """Tells the downstream the same, in lines of at most 512 bytes."""
        attributes = self.xforward
        if not self.trusted and self.address:
            attributes = {
                "NAME": "[UNAVAILABLE]",
                "ADDR": self._literal(),
                "PROTO": self.protocol,
                "HELO": self.hello,
                "SOURCE": "REMOTE",
            }
        line = ""
        for name in offered.split():
            if name in attributes:
                pair = f" {name}={attributes[name]}"
                if len(line + pair) > 500:
                    yield f"XFORWARD{line}"
                    line = ""
                line += pair
        if line:
            yield f"XFORWARD{line}"

    def is_relay(self, top_received: bytes) -> bool:
        """Whether the peer is one of the site's mail servers, which has recorded the hop."""
        if not self.trusted:
            return False
        if self.lmtp or self.xforward:
            return True
        name, field = self.hello.lower().encode(), top_received[:2000].lower()
        return name in field and name in _RECEIVED_BY.findall(field)

    def login(self, top_received: bytes) -> str | None:
        """As Postfix's smtpd_sasl_authenticated_header records it. XFORWARD has no word for it.

        The field must name the client that XFORWARD did, or it may be one that the sender wrote.
        """
        if not self.trusted or b"(Authenticated sender: " not in top_received:
            return None
        found = _RECEIVED_LOGIN.match(top_received[:4000])
        if not (found and self.client_address):
            return None
        client, login = (each.decode(errors="replace") for each in found.groups())
        return login if plain_address(client) == self.client_address else None

    def received(self, hostname: str, queue_id: str) -> bytes:
        """RFC 5321 4.4."""
        seen = f" ([{self._literal()}])" if self.address else ""
        return (
            f"Received: from {self.hello}{seen}\r\n"
            f"\tby {hostname} (ubefilter) with {self.protocol} id {queue_id};\r\n"
            f"\t{_date(int(time.time()))}\r\n"
        ).encode()

    def _literal(self) -> str:
        address = self.address or ""
        return f"IPv6:{address}" if ":" in address else address
