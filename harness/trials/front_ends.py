"""The mail server's part before each daemon, spoken directly: real ones cost too much CPU."""

import json
import re
import socket
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

from harness.milter import running_milter
from harness.proxy import Proxy
from harness.rspamd import Rspamd
from harness.rspamd import request as http_request
from harness.smtp import Client, on_the_wire
from harness.spamd import Spamd, exchange, request
from harness.trials.audit import without_verdict
from ubefilter.servers.milter_client import MilterSession, _content

_WORKERS = ("--workers", 2)
_FIELD = re.compile(rb".+\n(?:[ \t].*\n)*")
_RSPAMD_REPLY = re.compile(rb"RSPAMD/1.3 0 EX_OK\r\nMetric: .*\nAction: (.*)\r\n(.*)\n")
_on_the_wire = cache(on_the_wire)


class _FrontEnd:
    """`running` is the daemon; `session` is for `send_all`; `abandon` hangs up in mid-message."""

    has_downstream = False

    def __init__(self, mail, ledger):
        self.mail, self.ledger = mail, ledger

    @staticmethod
    def tells_client(place):
        return True


class _Replay(MilterSession):
    def replay(self, first_field, rest):
        """As `finish`, but the packets of `rest` are made only once."""
        self._event(b"L", first_field.replace(b": ", b"\0") + b"\0")
        self._pending += _packets(rest)
        return self.finish(b"")


@cache
def _packets(message):
    wanted = ((code, data) for code, data in _content(message) if code != b"N")
    return b"".join((len(data) + 1).to_bytes(4) + code + data for code, data in wanted)


class ToMilter(_FrontEnd):
    def running(self, config, sink):
        return running_milter(None, *_WORKERS, config=config)

    @contextmanager
    def session(self, daemon):
        def send(number):
            envelope, message = self.mail.envelope(number), self.mail.message(number)
            with _Replay(daemon.address, envelope.client_address, 60) as milter:
                milter.begin(envelope)
                answer = milter.replay(*message.split(b"\r\n", 1))
            if not answer.reply:
                self.ledger.arrived(number, _edited(message, answer))
            return answer.reply or "250"

        yield send

    def abandon(self, daemon, number):
        with MilterSession(daemon.address) as milter:
            milter.begin(self.mail.envelope(number))


def _edited(message, answer):
    """As Postfix does it, which renumbers the fields of a name after each deletion."""
    header, _, body = message.partition(b"\r\n\r\n")
    fields = _FIELD.findall(header + b"\r\n") if answer.changed else [header + b"\r\n"]
    for name, index, value in answer.changed:
        start = f"{name}:".lower().encode()
        places = [at for at, field in enumerate(fields) if field.lower().startswith(start)]
        for at in places[index - 1 : index]:
            fields[at] = f"{name}: {value}\r\n".encode() if value else b""
    fields += [f"{name}: {value}\r\n".encode() for name, value in answer.added]
    return b"".join([*fields, b"\r\n", body])


class ToProxy(_FrontEnd):
    has_downstream = True

    def running(self, config, sink):
        return Proxy(None, sink.url, *_WORKERS, config=f"{config}[proxy]\nforward_seconds = 1\n")

    @contextmanager
    def session(self, daemon):
        def send(number):
            if (reply := self._begin(client, number))[0] != "3":
                return reply
            first_field, rest = self.mail.message(number).split(b"\r\n", 1)
            client.socket.sendall(first_field + b"\r\n" + _on_the_wire(rest))
            return client.reply()

        with Client(daemon.port) as client:
            yield send

    def abandon(self, daemon, number):
        with Client(daemon.port) as client:
            if self._begin(client, number)[0] == "3":
                client.socket.sendall(self.mail.message(number).partition(b"\n.")[0][:-9])

    def _begin(self, client, number):
        envelope = self.mail.envelope(number)
        lines = (
            f"XFORWARD ADDR={envelope.client_address} HELO={envelope.helo}",
            f"MAIL FROM:<{envelope.sender}>",
            f"RCPT TO:<{envelope.recipients[0]}>",
            "DATA",
        )
        client.socket.sendall("\r\n".join([*lines, ""]).encode())
        for _ in lines:
            if (reply := client.reply())[0] in "45":
                break
        return reply


class _OneRequest(_FrontEnd):
    """A connection for each message, which carries its `_request`."""

    def abandon(self, daemon, number):
        with socket.create_connection(("127.0.0.1", daemon.port), 60) as client:
            client.sendall(self._request(number)[:-9])


class ToSpamd(_OneRequest):
    """In turn as Exim's `variant=rspamd`, which tells the envelope, and as spamc."""

    @staticmethod
    def tells_client(place):
        return place % 2 == 0

    def running(self, config, sink):
        return Spamd(None, *_WORKERS, config=config)

    @contextmanager
    def session(self, daemon):
        def send(number):
            reply = exchange(daemon.port, self._request(number))
            head, _, copy = reply.partition(b"\r\n\r\n")
            if found := _RSPAMD_REPLY.fullmatch(reply):
                action, status = found.groups()
                if action == b"reject":
                    return "550 5.7.1"
                copy = b"X-Spam-Flag: YES\r\n" * (action != b"no action")
                copy += b"X-Spam-Status: %s\r\n" % status
                copy += without_verdict(self.mail.message(number))
            elif not head.startswith(b"SPAMD/1.1 0 EX_OK\r\nContent-length: %d\r" % len(copy)):
                return f"451 {head[:80]!r}"
            self.ledger.arrived(number, copy)
            return "250"

        yield send

    def _request(self, number):
        envelope, message = self.mail.envelope(number), self.mail.message(number)
        if envelope.client_address is None:
            return request("PROCESS", message, f"User: {envelope.recipients[0]}")
        fields = [f"From: <{envelope.sender}>", f"Rcpt: <{envelope.recipients[0]}>"]
        fields += [f"Helo: {envelope.helo}", f"IP: {envelope.client_address}"]
        return request("CHECK", message, *fields, version="RSPAMC/1.3")


class ToRspamd(_OneRequest):
    def running(self, config, sink):
        return Rspamd(None, *_WORKERS, config=config)

    @contextmanager
    def session(self, daemon):
        def send(number):
            reply = exchange(daemon.port, self._request(number))
            answer = json.loads(reply.partition(b"\r\n\r\n")[2] or b"{}")
            if "milter" not in answer:
                return "550 5.7.1" if answer.get("action") == "reject" else f"451 {reply[:80]!r}"
            edits, message = answer["milter"], self.mail.message(number)
            names = edits["remove_headers"]
            removed = [(each, 1, "") for each in names for _ in range(message.count(each.encode()))]
            changes = SimpleNamespace(changed=removed, added=edits["add_headers"].items())
            self.ledger.arrived(number, _edited(message, changes))
            return "250"

        yield send

    def _request(self, number):
        envelope = self.mail.envelope(number)
        fields = [f"From: {envelope.sender}", f"Rcpt: {envelope.recipients[0]}"]
        fields += [f"Helo: {envelope.helo}", f"IP: {envelope.client_address}"]
        return http_request(self.mail.message(number), *fields)


FRONT_ENDS = {"milter": ToMilter, "proxy": ToProxy, "spamd": ToSpamd, "rspamd": ToRspamd}
