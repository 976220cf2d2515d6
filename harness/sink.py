"""A small SMTP or LMTP server that records exactly what it gets, and misbehaves on demand."""

import contextlib
import socket
import ssl
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from harness.private_server import free_port, wait_until

DIE = "hang up without a reply"
STALL = "never reply"
EXTENSIONS = ("PIPELINING", "8BITMIME", "SMTPUTF8", "DSN", "SIZE", "ENHANCEDSTATUSCODES")

Script = Callable[[str, str], str | None]
"""(stage, argument) -> a reply, DIE, STALL, or None for the usual success.

A stage is CONNECT, a command's verb, or END: the end of the data, which in LMTP comes once for
each recipient, with that recipient as its argument.
"""


def _address(argument: str) -> str:
    return argument[argument.find("<") + 1 : argument.rfind(">")]


@dataclass(frozen=True)
class Delivery:
    """A message that the sink said 250 to. `mail` and `rcpts` are the commands' arguments."""

    mail: str
    rcpts: tuple[str, ...]
    data: bytes
    """With CRLF line ends, and the dot-stuffing undone."""
    xforward: str
    encrypted: bool

    @property
    def sender(self) -> str:
        return _address(self.mail)

    @property
    def recipients(self) -> tuple[str, ...]:
        return tuple(map(_address, self.rcpts))


class Sink:
    """A context manager. `stop` kills it with its connections; `start` brings it back."""

    def __init__(
        self,
        lmtp: bool = False,
        path: Path | None = None,
        extensions: Iterable[str] = EXTENSIONS,
        tls: ssl.SSLContext | None = None,
        script: Script = lambda stage, argument: None,
    ) -> None:
        self.lmtp, self.path, self.tls, self.script = lmtp, path, tls, script
        self.extensions = list(extensions)
        self.port = free_port()
        self.deliveries: list[Delivery] = []
        self.record: Callable[[Delivery], object] = self.deliveries.append
        self.connections: set[socket.socket] = set()

    @property
    def url(self) -> str:
        scheme = "lmtp" if self.lmtp else "smtp"
        return f"{scheme}+unix://{self.path}" if self.path else f"{scheme}://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
            self._listener = socket.create_server(str(self.path), family=socket.AF_UNIX)
        else:
            self._listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def wait_for(self, count: int, seconds: float = 60) -> list[Delivery]:
        wait_until(lambda: len(self.deliveries) >= count, f"{count} deliveries", seconds)
        return self.deliveries

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self.connections.add(connection)
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection:
            if not self.path:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            dialogue = _Dialogue(self, connection.dup())
            with contextlib.suppress(OSError):
                dialogue.run()
            dialogue.close()
            self.connections.discard(connection)


class _Dialogue:
    def __init__(self, sink: Sink, connection: socket.socket) -> None:
        self.sink, self.connection = sink, connection
        self.stream: BinaryIO = connection.makefile("rb")
        self.encrypted = False
        self.reset()

    def reset(self) -> None:
        self.mail = self.xforward = ""
        self.rcpts: list[str] = []

    def close(self) -> None:
        self.stream.close()
        self.connection.close()

    def run(self) -> None:
        self.answer("CONNECT", "", "220 sink.example.org ready")
        for line in iter(lambda: self.stream.readline(), b""):
            verb, _, argument = line.decode(errors="surrogateescape").rstrip("\r\n").partition(" ")
            self.obey(verb.upper(), argument)
            if verb.upper() == "QUIT":
                return

    def obey(self, verb: str, argument: str) -> None:
        if verb in (("LHLO",) if self.sink.lmtp else ("EHLO", "HELO")):
            self.reset()
            offers = self.sink.extensions + ["STARTTLS"] * bool(self.sink.tls)
            lines = ["sink.example.org", *(offers if verb != "HELO" else [])]
            usual = "".join(f"250-{line}\r\n" for line in lines[:-1]) + f"250 {lines[-1]}"
            self.answer(verb, argument, usual)
        elif verb == "STARTTLS" and self.sink.tls:
            if self.answer(verb, argument, "220 2.0.0 go on"):
                self.stream.close()
                self.connection = self.sink.tls.wrap_socket(self.connection, server_side=True)
                self.stream, self.encrypted = self.connection.makefile("rb"), True
        elif verb == "XFORWARD" and not self.mail:
            if self.answer(verb, argument):
                self.xforward = f"{self.xforward} {argument}".strip()
        elif verb == "MAIL" and not self.mail:
            self.mail = argument if self.answer(verb, argument) else ""
        elif verb == "RCPT" and self.mail:
            if self.answer(verb, argument):
                self.rcpts.append(argument)
        elif verb == "DATA" and self.rcpts:
            if self.answer(verb, argument, "354 go on"):
                self.take_message()
        elif verb == "RSET":
            self.reset()
            self.answer(verb, argument)
        elif verb in ("NOOP", "QUIT"):
            self.answer(verb, argument, "221 2.0.0 bye" if verb == "QUIT" else "250 2.0.0 ok")
        else:
            self.send("503 5.5.1 not now")

    def take_message(self) -> None:
        # Any line end will do around the dot, as with the servers that smuggling preys on.
        lines = [b"\n"]
        for line in self.stream:
            if line in (b".\r\n", b".\n"):
                break
            lines.append(line)
        else:
            raise ConnectionAbortedError
        message = b"".join(lines).replace(b"\n.", b"\n")[1:]
        groups = [[rcpt] for rcpt in self.rcpts] if self.sink.lmtp else [self.rcpts]
        for group in groups:
            reply = self.decide("END", _address(group[0]), "250 2.0.0 taken by the sink")
            if reply.startswith("250"):
                taken = Delivery(self.mail, tuple(group), message, self.xforward, self.encrypted)
                self.sink.record(taken)
            self.send(reply)
        self.reset()

    def answer(self, stage: str, argument: str, usual: str = "250 2.0.0 ok") -> bool:
        reply = self.decide(stage, argument, usual)
        self.send(reply)
        return reply[0] in "23"

    def decide(self, stage: str, argument: str, usual: str) -> str:
        reply = self.sink.script(stage, argument) or usual
        if reply == STALL:
            self.stream.read()
        if reply in (DIE, STALL):
            raise ConnectionAbortedError
        return reply

    def send(self, reply: str) -> None:
        self.connection.sendall(reply.encode(errors="surrogateescape") + b"\r\n")
