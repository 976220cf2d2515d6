"""The proxy's configuration, checked and made ready before any worker runs with it."""

import os
import socket
import ssl
from functools import lru_cache
from typing import NoReturn

from ubefilter.config.address import Address, InetAddress, is_local, parse_address
from ubefilter.config.proxy import ProxySettings, parse_domain, parse_forward
from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.policy.matching import address_patterns, network_set
from ubefilter.servers.proxy.arguments import Argument

INSTANCE = f"ubefilter {os.urandom(6).hex()}"
"""In the greeting of all of one daemon's workers, so that they know it if they meet it."""


class Plan:
    def __init__(self, config: Config) -> None:
        self.settings = settings = config.proxy
        self.limits = config.limits
        if settings.forward is None:
            raise UbefilterError(
                "the proxy needs a server to forward to. "
                "Give --forward smtp://HOST:PORT, or set forward under [proxy]."
            )
        self.forward = parse_forward(settings.forward)
        _check_addresses(settings, self.forward.address)
        self.hostname = settings.hostname or socket.gethostname()
        self.listen_tls = _listen_tls(settings)
        self.forward_tls = _forward_tls(settings, self.forward.address)
        self._domains = frozenset(map(parse_domain, settings.domains))
        # Parsing an address is slow, and most connections come from the same few.
        self._find_trusted = lru_cache(1024)(network_set(settings.trusted_peers).find)

    def trusts(self, address: str | None) -> bool:
        return bool(self._find_trusted(address))

    def serves(self, recipient: Argument) -> bool:
        # RFC 5321 4.5.1: <postmaster> needs no domain.
        if not self._domains or recipient.address.lower() == "postmaster":
            return True
        domain = recipient.final_domain
        return domain is not None and not self._domains.isdisjoint(address_patterns(f"@{domain}"))


def _check_addresses(settings: ProxySettings, forward: Address) -> None:
    listen = parse_address(settings.listen)
    if listen == forward:
        raise UbefilterError(
            f"the proxy would forward to itself at {listen}. Forward to the mail server instead."
        )
    if not settings.domains and (settings.proxy_protocol or not is_local(listen)):
        how = "behind a load balancer" if settings.proxy_protocol else f"on {listen}"
        raise UbefilterError(
            f"listening {how} could make the downstream an open relay. "
            "Name your recipient domains with --domain, or with domains under [proxy]."
        )


def _listen_tls(settings: ProxySettings) -> ssl.SSLContext | None:
    if settings.tls_certificate is None:
        return None

    def refuse_passphrase() -> NoReturn:
        raise OSError("the key has a passphrase")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, refuse_passphrase)
    except OSError as error:
        raise UbefilterError(
            f"cannot load the certificate {settings.tls_certificate} with the key in "
            f"{settings.tls_key or 'that file'}: {error.strerror or error}. "
            "They must be a matching pair of PEM files that this user can read."
        ) from error
    return context


def _forward_tls(settings: ProxySettings, forward: Address) -> ssl.SSLContext | None:
    wanted = settings.forward_tls
    if wanted is None:
        wanted = settings.forward_ca is not None or not is_local(forward)
    if not wanted:
        return None
    if not isinstance(forward, InetAddress):
        raise UbefilterError(
            "a Unix socket has no host name to verify. Remove forward_tls and forward_ca."
        )
    try:
        return ssl.create_default_context(cafile=settings.forward_ca)
    except OSError as error:
        raise UbefilterError(
            f"cannot load the certificates in {settings.forward_ca}: {error.strerror}. "
            "forward_ca must be a PEM file that this user can read."
        ) from error
