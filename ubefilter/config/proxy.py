"""[proxy]: where the proxy listens and forwards, and whom it trusts."""

import re
from pathlib import Path

from msgspec import Struct

from ubefilter.config.address import Address, parse_address
from ubefilter.config.limits import Positive
from ubefilter.config.patterns import parse_address_pattern, parse_network
from ubefilter.config.section import Section

_FORWARD = re.compile(r"(smtp|lmtp)(?:\+unix://(.+)|://([^/@]+)/?)", re.IGNORECASE)
_HOSTNAME = re.compile(r"[A-Za-z0-9._-]{1,255}")


class Forward(Struct, frozen=True):
    lmtp: bool
    address: Address


def parse_forward(text: str) -> Forward:
    problem = (
        f"{text!r} is not a server to forward to. "
        "Write smtp://HOST:PORT, lmtp://HOST:PORT or lmtp+unix://PATH."
    )
    if not (found := _FORWARD.fullmatch(text.strip())):
        raise ValueError(problem)
    lmtp = found[1].lower() == "lmtp"
    if found[2]:
        return Forward(lmtp, parse_address(f"unix:{found[2]}"))
    try:
        return Forward(lmtp, parse_address(f"inet:{found[3]}"))
    except ValueError:
        raise ValueError(problem) from None


def parse_domain(entry: str) -> str:
    pattern = parse_address_pattern(entry)
    if "@" in pattern:
        raise ValueError(
            f"{entry!r} is not a domain. Write example.org, or .example.org for its subdomains."
        )
    return pattern


class ProxySettings(Section, frozen=True):
    listen: str = "inet:127.0.0.1:10025"
    """`inet:HOST:PORT` or `unix:PATH`."""
    forward: str | None = None
    """The downstream: `smtp://HOST:PORT`, `lmtp://HOST:PORT` or `lmtp+unix://PATH`."""
    tag_only: bool = False
    """Never reject spam. Set it behind a queue, where a rejection would become a bounce."""
    domains: tuple[str, ...] = ()
    """The only recipient domains taken. Required if others than this machine can connect."""
    hostname: str | None = None
    """The name in greetings and Received headers; unset, the machine's."""
    trusted_peers: tuple[str, ...] = ("127.0.0.0/8", "::1")
    """The site's own servers: they may use XFORWARD, the PROXY protocol and LMTP."""
    proxy_protocol: bool = False
    """Trusted peers are load balancers, which start each connection with a PROXY header."""
    tls_certificate: Path | None = None
    """A PEM certificate chain. With it, clients are offered STARTTLS."""
    tls_key: Path | None = None
    """Its private key, unless that is in the same file."""
    forward_tls: bool | None = None
    """Require verified STARTTLS of the downstream; unset, unless it is on this machine."""
    forward_ca: Path | None = None
    """PEM certificates to verify the downstream with, in place of the system's."""
    forward_seconds: Positive = 60
    """How long the downstream may stay silent. Keep it below the client's own timeout."""
    client_transactions: Positive = 20
    """Messages that one untrusted address may have under way at one worker."""

    def __post_init__(self) -> None:
        parse_address(self.listen)
        if self.forward is not None:
            parse_forward(self.forward)
        for entry in self.domains:
            parse_domain(entry)
        for entry in self.trusted_peers:
            parse_network(entry)
        if self.hostname is not None and not _HOSTNAME.fullmatch(self.hostname):
            raise ValueError(f"hostname must be a name like mx.example.org, not {self.hostname!r}.")
        if self.tls_key and not self.tls_certificate:
            raise ValueError("tls_key is set without tls_certificate. Set both.")
        if self.forward_ca and self.forward_tls is False:
            raise ValueError("forward_ca has no use with forward_tls = false. Remove one.")
