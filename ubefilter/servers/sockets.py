"""Opening a daemon's listening socket, and connecting to one."""

import errno
import grp
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ubefilter.config.address import Address, InetAddress, UnixAddress
from ubefilter.config.daemon import DaemonSettings
from ubefilter.errors import UbefilterError

BACKLOG = 4096
_IN_USE = "another process is listening there. Stop it, or choose another address."


def connect(address: Address, timeout: float) -> socket.socket:
    if isinstance(address, InetAddress):
        return socket.create_connection((address.host, address.port), timeout)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        connection.connect(str(address.path))
    except OSError:
        connection.close()
        raise
    return connection


@contextmanager
def listening(address: Address, settings: DaemonSettings) -> Iterator[socket.socket]:
    """A non-blocking listener. A Unix socket's file goes with it."""
    try:
        if isinstance(address, InetAddress):
            listener = _listen_inet(address)
        else:
            listener = _listen_unix(address, settings)
    except OSError as error:
        cause = _IN_USE if error.errno == errno.EADDRINUSE else f"{error.strerror or error}."
        if error.errno == errno.EACCES and isinstance(address, InetAddress):
            cause += " Only root may open a port below 1024; name another with --listen."
        raise UbefilterError(f"cannot listen on {address}: {cause}") from error
    with listener:
        listener.setblocking(False)
        if isinstance(address, InetAddress):
            yield listener
            return
        ours = address.path.lstat()
        try:
            yield listener
        finally:
            with suppress(OSError):
                if os.path.samestat(ours, address.path.lstat()):
                    address.path.unlink()


def resolve(address: InetAddress) -> tuple[socket.AddressFamily, tuple[Any, ...]]:
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise UbefilterError(
            f"cannot listen on {address}: the host {address.host} is unknown. Give its IP address."
        ) from error
    # For a name such as localhost take IPv4, which every mail server tries.
    family, _, _, _, where = min(found, key=lambda each: each[0] != socket.AF_INET)
    return family, where


def _listen_inet(address: InetAddress) -> socket.socket:
    family, where = resolve(address)
    listener = socket.create_server(where, family=family, backlog=BACKLOG)
    # Connections inherit this. Without it a reply in several writes waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _listen_unix(address: UnixAddress, settings: DaemonSettings) -> socket.socket:
    path = address.path
    group = -1 if settings.socket_group is None else _group_id(settings.socket_group)
    if not path.parent.is_dir():
        raise UbefilterError(
            f"cannot listen on {address}: the folder {path.parent} does not exist. "
            "Create it, or name another address with --listen."
        )
    _remove_stale(address)
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(str(path))
        _set_access(path, group, settings)
        listener.listen(BACKLOG)
    except BaseException:
        listener.close()
        raise
    return listener


def _remove_stale(address: UnixAddress) -> None:
    if not os.path.lexists(address.path):
        return
    if not stat.S_ISSOCK(address.path.lstat().st_mode):
        raise UbefilterError(
            f"cannot listen on {address}: that path is taken, and not by a socket. Name another."
        )
    try:
        connect(address, timeout=1).close()
    except ConnectionRefusedError:
        address.path.unlink()
    else:
        raise UbefilterError(f"cannot listen on {address}: {_IN_USE}")


def _set_access(path: Path, group: int, settings: DaemonSettings) -> None:
    try:
        if group != -1:
            os.chown(path, -1, group)
    except PermissionError as error:
        path.unlink()
        raise UbefilterError(
            f"cannot give {path} to the group {settings.socket_group}: this user is not in it. "
            "Add the user to the group, or leave the socket's group unset."
        ) from error
    path.chmod(settings.mode)


def _group_id(group: str) -> int:
    if group.isdecimal() and int(group) < 2**32 - 1:
        return int(group)
    try:
        return grp.getgrnam(group).gr_gid
    except (KeyError, ValueError):
        raise UbefilterError(
            f"there is no group {group!r} for the socket. Name the mail server's, such as postfix."
        ) from None
