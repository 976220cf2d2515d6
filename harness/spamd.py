"""A running `ubefilter spamd`, and its clients: a bare one, and the real spamc."""

import socket
import subprocess

import pytest

from harness.daemon import Daemon
from harness.private_server import CACHE, PrivateServer, free_port


def program(package, path):
    """One that scripts/fetch-mail-servers has unpacked. Skips the test without it."""
    if not (found := CACHE / package / path).exists():
        pytest.skip(f"{package} has not been fetched: run scripts/fetch-mail-servers")
    return found


def request(verb, message, *fields, version="SPAMC/1.5"):
    lines = [f"{verb} {version}", *fields, f"Content-length: {len(message)}", "", ""]
    return "\r\n".join(lines).encode() + message


def exchange(port, data):
    """Send these bytes, half-close as spamc does, and read to the end."""
    with socket.socket() as client:
        client.settimeout(60)
        client.connect(("127.0.0.1", port))
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: client.recv(1 << 16), b""))


def spamc(port, *options, stdin=b""):
    command = [program("spamc", "usr/bin/spamc"), "-F", "/dev/null", "-d", "127.0.0.1"]
    command += ["-p", str(port), "-s", "100000000", "--connect-retries=1", *options]
    return subprocess.run(command, input=stdin, capture_output=True)


class Spamd(Daemon):
    def __init__(self, model, *args, **options):
        self.port = free_port()
        named = ("--model", model) if model else ()
        listen = ("--listen", f"inet:127.0.0.1:{self.port}")
        super().__init__("spamd", *named, *listen, *args, **options)

    def ask(self, verb, message, *fields, **options):
        """The lines of the reply's head, and its body."""
        reply = exchange(self.port, request(verb, message, *fields, **options))
        head, _, body = reply.partition(b"\r\n\r\n")
        return head.decode().splitlines(), body

    def spamc(self, *options, stdin=b""):
        return spamc(self.port, *options, stdin=stdin)


class SpamassMilter(PrivateServer):
    """The real spamass-milter on `port`, which runs spamc for each message."""

    package = "spamc"
    hostname = "mx.example.org"

    def __init__(self, spamd_port, *options):
        super().__init__()
        self._options = [*options, "--", "-d", "127.0.0.1", "-p", str(spamd_port)]

    def configure(self):
        return ["/usr/sbin/spamass-milter", "-p", f"inet:{self.port}@127.0.0.1", *self._options]
