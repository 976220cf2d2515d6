"""The account at the other end of a Unix socket."""

import socket
import struct

_CREDENTIALS = struct.Struct("iII")


def peer_uid(connection: socket.socket) -> int:
    raw = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return int(_CREDENTIALS.unpack(raw)[1])
