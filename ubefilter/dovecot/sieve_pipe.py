"""Takes what Dovecot's Sieve script pipes to a socket, and leaves it in the drop folder.

It does the job of deploy/dovecot/bin/ubefilter-learn without a process for each message, which is
most of what an IMAP client waits for. Dovecot runs that script when the socket is missing.
"""

import os
import re
import socket
import sys
from contextlib import suppress
from pathlib import Path

from ubefilter.dovecot.sockets import clients
from ubefilter.errors import UbefilterError
from ubefilter.files import create_with_access
from ubefilter.mailboxes.storage import MAX_MESSAGE_BYTES
from ubefilter.unix_peer import peer_uid

# Version 4 of Dovecot's script protocol: settings, "-", the arguments, a blank line, the input.
_REQUEST = re.compile(
    rb"VERSION\tscript\t4\t\d+\n((?:[^\n]*=[^\n]*\n)*)-\n(spam|ham)\n(copy|append|undo)\n\n"
)
_USER = re.compile(rb"^env_USER=(.*)", re.MULTILINE)
_MAX_REQUEST_BYTES = 16 * 1024
_CHUNK_BYTES = 1024 * 1024


def serve(listener: socket.socket, folder: Path) -> None:
    for connection in clients(listener):
        with connection, suppress(OSError):
            try:
                _receive(connection, folder)
            except (OSError, UbefilterError) as error:
                print(f"a correction was not recorded: {error}", file=sys.stderr)
                connection.sendall(b"-\n")
            else:
                connection.sendall(b"+\n")


def _receive(connection: socket.socket, folder: Path) -> None:
    name = os.urandom(16).hex()
    draft = folder / f".{name}"
    with connection.makefile("rb") as stream:
        head = stream.read(_MAX_REQUEST_BYTES)
        if not (request := _REQUEST.match(head)):
            raise UbefilterError("the request is not from ubefilter's Sieve script.")
        # The store decides whether that account may speak for this user.
        uid = peer_uid(connection)
        user = b"".join(_USER.findall(request[1])[:1])
        # The store ignores hidden files, so doctor's test teaches nothing.
        name = "." * user.endswith(b"@ubefilter.invalid") + name
        try:
            # Not synced: the client would wait for the disk once for each message.
            with open(
                draft, "xb", opener=lambda _, flags: create_with_access(draft, flags, 0o600)
            ) as file:
                file.write(b"%s\n%s" % (user, head[request.end() :]))
                while chunk := stream.read(_CHUNK_BYTES):
                    file.write(chunk[: max(MAX_MESSAGE_BYTES - file.tell(), 0)])
            draft.rename(folder / f"{name}.{request[2].decode()}.{request[3].decode()}.{uid}")
        finally:
            draft.unlink(missing_ok=True)
