"""What a peer on this machine may say in others' names, by the account that it runs under."""

import os
import pwd
from asyncio import BaseTransport
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from msgspec.structs import replace

from ubefilter.message.mail import Envelope
from ubefilter.policy.log import log
from ubefilter.unix_peer import peer_uid

SYSTEM_ACCOUNTS = (range(1000), range(61_184, 65_536))
"""Mail servers run under these. The second holds systemd's dynamic users and `nobody`; above it
are the people of LDAP, and their containers."""
WEB_SERVERS = ("www-data", "apache", "http", "nginx")
"""System accounts that run customers' scripts."""


def vouched_for(envelope: Envelope, transport: BaseTransport) -> Envelope:
    """Without its login, if that is a local user's claim. It takes milliseconds."""
    if not envelope.login:
        return envelope
    peer, own = map(transport.get_extra_info, ("peername", "sockname"))
    if not isinstance(own, tuple):
        return envelope
    if peer is None:  # It has hung up already.
        return replace(envelope, login=None)
    if not _is_local(peer[0], own[0]):
        return envelope
    try:
        owners = set(_owners(peer[1], own[1]))
    except OSError:
        return envelope  # Without /proc, `trusted_peers` alone decides.
    if owners and not any(map(_is_a_user, owners)):
        return envelope
    log(
        f"the mail of the login {envelope.login!r} is not counted, since a user of this machine"
        " named it. Run the mail server under a system account, or listen on a Unix socket."
    )
    return replace(envelope, login=None)


def is_admin(transport: BaseTransport) -> bool:
    """Whether the peer is known to be root or the service's own account."""
    peer, own = map(transport.get_extra_info, ("peername", "sockname"))
    owners: set[int] = set()
    with suppress(OSError):
        if not isinstance(own, tuple):
            owners = {peer_uid(transport.get_extra_info("socket"))}
        elif peer and _is_local(peer[0], own[0]):
            owners = set(_owners(peer[1], own[1]))
    return bool(owners) and owners <= {0, os.geteuid()}


def _is_local(peer: str, own: str) -> bool:
    return peer == own or ip_address(peer.removeprefix("::ffff:")).is_loopback


def _owners(port: int, to_port: int) -> Iterator[int]:
    ends = (f":{port:04X}", f":{to_port:04X}")
    tables = Path("/proc/self/net/tcp"), Path("/proc/self/net/tcp6")
    for table in tables if tables[1].exists() else tables[:1]:
        with table.open() as lines:
            for row in (line.split() for line in lines if ends[0] in line):
                # A socket that has been closed has no inode, and is shown as root's.
                if (row[1][-5:], row[2][-5:]) == ends and row[9] != "0":
                    yield int(row[7])


def _is_a_user(uid: int) -> bool:
    if uid == os.geteuid():
        return False
    with suppress(KeyError):
        if pwd.getpwuid(uid).pw_name in WEB_SERVERS:
            return True
    return not any(uid in each for each in SYSTEM_ACCOUNTS)
