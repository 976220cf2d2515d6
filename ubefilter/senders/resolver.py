"""Every DNS query goes through here: one cache, and one deadline for all of a message's queries."""

import threading
import time
from collections import OrderedDict
from concurrent.futures import Future
from typing import Any

import dns.exception
import dns.name
import dns.rdatatype
import dns.resolver

from ubefilter.config.senders import parse_resolver

DEADLINE_SECONDS = 2.0
MAX_QUERIES = 200
"""For one message. SPF's own limits allow about 120."""
CACHED_ANSWERS = 4096
MAX_CACHED_BYTES = 4096
MAX_TTL = 3600
MAX_EMPTY_TTL = 300

Question = tuple[str, str]
Records = tuple[Any, ...]
"""For TXT, bytes; for A, AAAA and PTR, text; for MX, pairs of a preference and a host."""


class DnsFailure(Exception):
    """No answer could be had. That says nothing about the name."""


class Resolver:
    """Threads may share it. Between messages it holds no socket and no thread."""

    def __init__(self, server: str | None, seconds: float = DEADLINE_SECONDS) -> None:
        self.seconds = seconds
        self._stub = _stub(server)
        # Leave a second server time to answer when the first is down.
        self._stub.timeout = seconds / min(len(self._stub.nameservers), 2)
        self._stub.use_edns(0, payload=1232)
        self._cache: OrderedDict[Question, tuple[float, Records]] = OrderedDict()
        self._lock = threading.Lock()

    def session(self, since: float | None = None) -> "Session":
        return Session(self, (time.monotonic() if since is None else since) + self.seconds)

    def cached(self, question: Question) -> Records | None:
        with self._lock:
            expires, records = self._cache.get(question, (0.0, ()))
            if expires <= time.monotonic():
                return None
            self._cache.move_to_end(question)
            return records

    def fetch(self, question: Question, seconds: float) -> Records:
        name, kind = question
        try:
            # From labels, since a backslash in a sender's text is no escape.
            labels = dns.name.Name([*name.encode(errors="replace").split(b"."), b""])
        except dns.exception.DNSException:
            return ()
        try:
            answer = self._stub.resolve(labels, kind, raise_on_no_answer=False, lifetime=seconds)
            response, records = answer.response, tuple(map(_plain, answer.rrset or ()))
        except dns.resolver.NXDOMAIN as error:
            response, records = error.response(labels), ()  # type: ignore[no-untyped-call]
        ttl = min(response.resolve_chaining().minimum_ttl, MAX_TTL if records else MAX_EMPTY_TTL)
        if len(response.wire or b"") <= MAX_CACHED_BYTES:
            with self._lock:
                self._cache[question] = (time.monotonic() + ttl, records)
                if len(self._cache) > CACHED_ANSWERS:
                    self._cache.popitem(last=False)
        return records


class Session:
    """One message's queries. Those that were started together wait together."""

    def __init__(self, resolver: Resolver, deadline: float) -> None:
        self._resolver = resolver
        self._deadline = deadline
        self._answers: dict[Question, Future[Records]] = {}
        self.has_failed = False

    def start(self, name: str, kind: str) -> Future[Records]:
        question = (name.lower().removesuffix("."), kind)
        if question in self._answers:
            return self._answers[question]
        answer = self._answers[question] = Future()
        seconds = self._deadline - time.monotonic()
        if (records := self._resolver.cached(question)) is not None:
            answer.set_result(records)
        elif len(self._answers) > MAX_QUERIES:
            answer.set_exception(DnsFailure("the message needs too many queries"))
        elif seconds <= 0:
            answer.set_exception(TimeoutError())
        else:
            # In a thread, so that the deadline holds whatever the server and the library do.
            arguments = (question, seconds, answer)
            threading.Thread(target=self._fetch, args=arguments, daemon=True).start()
        return answer

    def get(self, name: str, kind: str) -> Records:
        """Empty if there is no such name or record."""
        try:
            return self.start(name, kind).result(max(self._deadline - time.monotonic(), 0))
        except (dns.exception.DNSException, OSError) as error:
            self.has_failed = True
            is_late = isinstance(error, TimeoutError | dns.exception.Timeout)
            fault = "gave no answer in time" if is_late else "failed"
            raise DnsFailure(f"DNS {fault} for {name}") from error

    def _fetch(self, question: Question, seconds: float, answer: Future[Records]) -> None:
        try:
            answer.set_result(self._resolver.fetch(question, seconds))
        except Exception as error:
            answer.set_exception(error)


def _stub(server: str | None) -> dns.resolver.Resolver:
    if server is None:
        try:
            return dns.resolver.Resolver()
        except dns.resolver.NoResolverConfiguration:
            server = "127.0.0.1"  # As the C library does.
    stub = dns.resolver.Resolver(configure=False)
    host, stub.port = parse_resolver(server)
    stub.nameservers = [host]
    return stub


def _plain(record: Any) -> Any:
    if record.rdtype == dns.rdatatype.TXT:
        return b"".join(record.strings)
    if record.rdtype == dns.rdatatype.MX:
        return record.preference, _text(record.exchange)
    return _text(record.target) if record.rdtype == dns.rdatatype.PTR else record.address


def _text(name: dns.name.Name) -> str:
    return b".".join(name.labels[:-1]).decode(errors="replace")
