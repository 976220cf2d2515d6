"""A running `ubefilter rspamd`, and its clients: a bare one, and the real rspamc."""

import json
import os
import re
import subprocess

from harness.daemon import Daemon
from harness.private_server import free_port
from harness.spamd import exchange, program


def request(body, *fields, path="/checkv2", length=True):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", *fields]
    lines += [f"Content-Length: {len(body)}"] * length
    return "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape") + body


def as_a_client_would(raw, answer):
    """The message with the answer's edits, or None if it is refused."""
    if answer["action"] in ("reject", "soft reject"):
        return None
    header, blank, body = raw.partition(b"\n\n")
    for name in answer["milter"]["remove_headers"]:
        header = re.sub(rb"(?m)^%s:.*\n(?:[ \t].*\n)*" % re.escape(name.encode()), b"", header)
    added = "".join(f"{name}: {value}\n" for name, value in answer["milter"]["add_headers"].items())
    return added.encode() + header + blank + body


class Rspamd(Daemon):
    def __init__(self, model, *args, **options):
        self.port = free_port()
        named = ("--model", model) if model else ()
        listen = ("--listen", f"inet:127.0.0.1:{self.port}")
        super().__init__("rspamd", *named, *listen, *args, **options)

    def ask(self, data):
        """The status and the JSON that these bytes get."""
        head, _, body = exchange(self.port, data).partition(b"\r\n\r\n")
        return int(head.split()[1]), json.loads(body)

    def check(self, raw, *fields, **named):
        lines = [f"{name.replace('_', '-')}: {value}" for name, value in named.items()]
        status, answer = self.ask(request(raw, *fields, *lines))
        assert status == 200, answer
        return answer

    def rspamc(self, *options, stdin=b""):
        command = [program("rspamc", "usr/bin/rspamc"), "-h", f"127.0.0.1:{self.port}", *options]
        # The package is only unpacked, so its own libraries are not where the program looks.
        env = os.environ | {"LD_LIBRARY_PATH": str(program("rspamc", "usr/lib/rspamd"))}
        done = subprocess.run(command, input=stdin, capture_output=True, env=env)
        return done.returncode, (done.stdout + done.stderr).decode()
