"""A DNS server on loopback that answers from a table, or misbehaves as it is told."""

import socket
import socketserver
import threading
import time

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


class _Udp(socketserver.ThreadingUDPServer):
    daemon_threads = True


class _Tcp(socketserver.ThreadingTCPServer):
    daemon_threads = True


class DnsServer:
    """`records` maps (name, type) to a list of values, or to SILENT or FAILING.

    `otherwise` stands for every question that is not there. It may also be a table by type.
    """

    def __init__(self, records=(), *, otherwise=None, delay=0, truncates=False, ttl=300, at=None):
        self.records, self.otherwise = dict(records), otherwise
        self.delay, self.truncates, self.ttl = delay, truncates, ttl
        self.questions = []
        self._at = at or ("127.0.0.1", 0)

    def __enter__(self):
        while True:
            udp = _Udp(self._at, self._over_udp)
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
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def _over_udp(self, request, client, _):
        wire, channel = request
        query = dns.message.from_wire(wire)
        if response := self._respond(query):
            if self.truncates or len(response.to_wire(max_size=65535)) > max(query.payload, 512):
                response.answer.clear()
                response.flags |= dns.flags.TC
            if channel.fileno() >= 0:
                channel.sendto(response.to_wire(), client)

    def _over_tcp(self, channel, *_):
        if response := self._respond(dns.query.receive_tcp(channel)[0]):
            dns.query.send_tcp(channel, response.to_wire(max_size=65535))

    def _respond(self, query):
        name, kind = query.question[0].name, dns.rdatatype.to_text(query.question[0].rdtype)
        text = b".".join(name.labels[:-1]).decode(errors="replace").lower()
        self.questions.append((text, kind))
        time.sleep(self.delay)
        otherwise = self.otherwise.get(kind) if isinstance(self.otherwise, dict) else self.otherwise
        values = self.records.get((text, kind), otherwise)
        if values == SILENT:
            return None
        response = dns.message.make_response(query, recursion_available=True)
        if values == FAILING:
            response.set_rcode(dns.rcode.SERVFAIL)
        elif values:
            records = [_record(kind, value) for value in values]
            response.answer.append(dns.rrset.from_rdata_list(name, self.ttl, records))
        elif not any(known == text for known, _ in self.records):
            response.set_rcode(dns.rcode.NXDOMAIN)
        return response


def _record(kind, value):
    if kind != "TXT":
        return dns.rdata.from_text("IN", kind, value)
    data = value.encode()
    return TXT("IN", "TXT", [data[at : at + 255] for at in range(0, len(data) or 1, 255)])
