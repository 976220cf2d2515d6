"""A DNS server on loopback that answers from a table, or misbehaves as it is told."""

import socket
import socketserver
import threading
import time
from contextlib import suppress
from functools import lru_cache

import dns.flags
import dns.message
import dns.query
import dns.rcode
import dns.rdata
import dns.rdatatype
import dns.rrset
from dns.rdtypes.ANY.TXT import TXT

SILENT = "silent"
FAILING = "failing"
GARBLED = "garbled"


class _Tcp(socketserver.ThreadingTCPServer):
    daemon_threads = True


class DnsServer:
    """`records` maps (name, type) to a list of values, or to SILENT, FAILING or GARBLED.

    `otherwise` stands for every question that is not there. It may also be a table by type.
    """

    poll_seconds = 0.01
    """How long stopping can take."""

    def __init__(self, records=(), *, otherwise=None, delay=0, truncates=False, ttl=300, at=None):
        self.records, self.otherwise = dict(records), otherwise
        self.delay, self.truncates, self.ttl = delay, truncates, ttl
        self.questions = []
        self.losses = 0
        """So many more queries over UDP get lost."""
        self._at = at or ("127.0.0.1", 0)

    def __enter__(self):
        while True:
            udp = socketserver.UDPServer(self._at, self._over_udp)
            try:
                self._servers = [udp, _Tcp(udp.server_address, self._over_tcp)]
                break
            except OSError:
                udp.server_close()
                if self._at[1]:
                    raise
        udp.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        self.host, self.port = udp.server_address
        self.address = f"{self.host}:{self.port}"
        for server in self._servers:
            threading.Thread(
                target=server.serve_forever, args=[self.poll_seconds], daemon=True
            ).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def look_up(self, question):
        kind = question[1]
        otherwise = self.otherwise.get(kind) if isinstance(self.otherwise, dict) else self.otherwise
        return self.records.get(question, otherwise)

    def _over_udp(self, request, client, _):
        if self.losses:
            self.losses -= 1
        elif self.delay:
            threading.Thread(target=self._answer, args=(*request, client), daemon=True).start()
        else:
            self._answer(*request, client)

    def _answer(self, wire, channel, client):
        room = 0 if self.truncates else max(_query(wire[2:]).payload, 512)
        if (response := self._respond(wire, room)) and channel.fileno() >= 0:
            channel.sendto(response, client)

    def _over_tcp(self, channel, *_):
        with suppress(EOFError, ConnectionError):  # rspamd connects before it has a question
            if response := self._respond(dns.query.receive_tcp(channel)[0].to_wire(), 65535):
                dns.query.send_tcp(channel, response)

    def _respond(self, wire, room):
        asked = _query(wire[2:]).question[0]
        name = b".".join(asked.name.labels[:-1]).decode(errors="replace").lower()
        question = name, dns.rdatatype.to_text(asked.rdtype)
        self.questions.append(question)
        if self.delay:
            time.sleep(self.delay)
        if (values := self.look_up(question)) == SILENT:
            return None
        if not values:
            values = () if any(known == name for known, _ in self.records) else None
        elif not isinstance(values, str):
            values = tuple(values)
        return wire[:2] + _response(wire[2:], values, self.ttl, room)[2:]


# These are cached, less the query's id, so that the server takes little of a benchmark's CPU.
@lru_cache(4096)
def _query(wire):
    return dns.message.from_wire(b"\0\0" + wire)


@lru_cache(4096)
def _response(wire, values, ttl, room):
    response = dns.message.make_response(_query(wire), recursion_available=True)
    if values == GARBLED:
        # It passes for the response as far as the question, and then promises three records.
        sound = response.to_wire()
        return sound[:6] + b"\0\3" + sound[8:] + b"\xc0\xff" * 20
    if values in (FAILING, None):
        response.set_rcode(dns.rcode.SERVFAIL if values else dns.rcode.NXDOMAIN)
    elif values:
        asked = response.question[0]
        records = [_record(dns.rdatatype.to_text(asked.rdtype), value) for value in values]
        response.answer.append(dns.rrset.from_rdata_list(asked.name, ttl, records))
    if len(whole := response.to_wire(max_size=65535)) <= room:
        return whole
    response.answer.clear()
    response.flags |= dns.flags.TC
    return response.to_wire()


def _record(kind, value):
    if kind != "TXT":
        return dns.rdata.from_text("IN", kind, value)
    data = value.encode()
    return TXT("IN", "TXT", [data[at : at + 255] for at in range(0, len(data) or 1, 255)])
