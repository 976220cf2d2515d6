"""The two ends around the proxy: a sender, and a server that throws the mail away."""

import smtplib
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

_END = b"\r\n.\r\n"
_REPLIES = {b"EHLO": b"250-sink\r\n250-PIPELINING\r\n250 8BITMIME", b"QUIT": b"221 bye"}


@dataclass(frozen=True, slots=True)
class SmtpLoad:
    port: int

    def deliver(self, raw: bytes) -> None:
        """One session. Anything but acceptance is an error."""
        with smtplib.SMTP("127.0.0.1", self.port, "mail.example.org", timeout=60) as client:
            client.sendmail("sender@example.org", "user@example.net", _with_crlf(raw))


@cache
def _with_crlf(raw: bytes) -> bytes:
    return b"\r\n".join([*raw.splitlines(), b""])


class _Sink(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # A client need not wait for the answer to QUIT.
        with suppress(ConnectionResetError, BrokenPipeError):
            self._converse()

    def _converse(self) -> None:
        self.wfile.write(b"220 sink\r\n")
        for line in self.rfile:
            verb = line[:4].upper()
            if verb == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                self._discard_message()
            self.wfile.write(_REPLIES.get(verb, b"250 ok") + b"\r\n")

    def _discard_message(self) -> None:
        # The client is silent before the 354 and after the dot, so no buffer holds any of this.
        tail = b"\r\n"
        while not tail.endswith(_END):
            if not (chunk := self.connection.recv(1 << 16)):
                raise ConnectionError("the proxy left in the middle of a message")
            tail = tail[-len(_END) :] + chunk


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN


@contextmanager
def sink() -> Iterator[int]:
    """The port of an SMTP server on loopback that accepts everything."""
    with _Server(("127.0.0.1", 0), _Sink) as server:
        Thread(target=server.serve_forever).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
