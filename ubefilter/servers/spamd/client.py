"""Asking a running spamd for its verdict."""

import socket

from ubefilter.config.address import Address
from ubefilter.servers.sockets import connect

MAX_REPLY_BYTES = 64 * 1024


def ask_spamd(address: Address, raw: bytes, recipient: str, timeout: float = 30) -> str:
    """The report's first paragraph, which from ubefilter is the status field's value.

    Any fault is an OSError.
    """
    with connect(address, timeout) as connection, connection.makefile("rb") as stream:
        request = f"REPORT SPAMC/1.5\r\nUser: {recipient}\r\nContent-length: {len(raw)}\r\n\r\n"
        connection.sendall(request.encode() + raw)
        connection.shutdown(socket.SHUT_WR)
        head, blank, report = stream.read(MAX_REPLY_BYTES).partition(b"\r\n\r\n")
    if not (head.startswith(b"SPAMD/") and blank):
        raise ConnectionError(f"it answered {head[:80].strip()!r}, which is no verdict")
    return " ".join(report.partition(b"\n\n")[0].decode(errors="replace").split())
