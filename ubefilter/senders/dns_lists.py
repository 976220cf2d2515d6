"""DNS lists of clients and of links (RFC 5782)."""

import ipaddress
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ubefilter.config.patterns import canonical_domain, looks_like_network, parse_client
from ubefilter.config.senders import DnsList, SendersSettings, parse_dns_list
from ubefilter.message.domains import registered_domain
from ubefilter.senders.proof import Listings, is_internal
from ubefilter.senders.resolver import DnsFailure, Session

MAX_LINK_HOSTS = 50
MAX_LINK_DOMAINS = 10

# Their answers are sets of bits, of which the lowest means that the query was refused.
_BIT_LISTS = (".surbl.org", ".uribl.com")


class ListFault(Exception):
    """The list, or the resolver in front of it, gave an answer that says nothing of the name."""


@dataclass(frozen=True, slots=True)
class Zone:
    entry: DnsList
    is_for_links: bool

    def name(self, subject: str) -> str:
        """What to ask for, about an address or a domain."""
        if not self.is_for_links:
            subject = ipaddress.ip_address(subject).reverse_pointer.rsplit(".", 2)[0]
        return f"{subject}.{self.entry.zone}"

    @property
    def subjects(self) -> str:
        return "domains" if self.is_for_links else "addresses"

    @property
    def never_listed(self) -> str:
        return "invalid" if self.is_for_links else "127.0.0.1"

    @property
    def always_listed(self) -> tuple[str, ...]:
        """Section 5 asks for the first. SURBL and URIBL have their own."""
        return ("test", "test.surbl.org", "test.uribl.com") if self.is_for_links else ("127.0.0.2",)

    def codes(self, subject: str, session: Session) -> list[str]:
        """The answers that are listings."""
        answers = session.get(self.name(subject), "A")
        for answer in answers:
            if not answer.startswith("127."):
                raise ListFault(f"{self.entry.zone} answered {answer}, which is no list's code")
            if self._is_refusal(answer):
                raise ListFault(f"{self.entry.zone} refused the query, with {answer}")
        # Some resolvers make up answers, and a list that has closed may list the whole world.
        if answers and session.get(self.name(self.never_listed), "A"):
            raise ListFault(f"{self.entry.zone} answers for every name")
        return list(answers)

    def counts(self, answer: str) -> bool:
        octets = zip(map(int, answer.split(".")), self.entry.codes or (), strict=False)
        return all(octet in allowed for octet, allowed in octets)

    def _is_refusal(self, answer: str) -> bool:
        last = int(answer.rpartition(".")[2])
        if last % 2 and f".{self.entry.zone}".endswith(_BIT_LISTS):
            return True
        return last == 255 or answer in ("127.0.0.0", "127.0.0.1") or answer.startswith("127.255.")


def zones(settings: SendersSettings) -> list[Zone]:
    kinds = ((settings.client_lists, False), (settings.link_lists, True))
    return [Zone(parse_dns_list(entry), kind) for entries, kind in kinds for entry in entries]


class ListQueries:
    """Making it starts the queries about one message, and `wait` reads the answers."""

    def __init__(
        self, lists: list[Zone], client: str | None, link_hosts: Iterable[str], session: Session
    ) -> None:
        address = parse_client(client)
        clients = [] if address is None or is_internal(address) else [str(address)]
        links = list(dict.fromkeys(_domains(link_hosts)))[:MAX_LINK_DOMAINS]
        self._session = session
        self._asked = [
            (zone, subject)
            for zone in lists
            for subject in (links if zone.is_for_links else clients)
        ]
        for zone, subject in self._asked:
            session.start(zone.name(subject), "A")
            session.start(zone.name(zone.never_listed), "A")

    def wait(self) -> Listings:
        listed, faults = {}, {}
        for zone, subject in self._asked:
            try:
                if codes := list(filter(zone.counts, zone.codes(subject, self._session))):
                    listed[zone] = f"{zone.entry.zone} lists {subject} ({', '.join(codes)})"
            except (DnsFailure, ListFault) as error:
                faults[zone] = str(error)
        kinds = {zone.is_for_links for zone in listed}
        return Listings(False in kinds, True in kinds, tuple((faults | listed).values()))


def _domains(hosts: Iterable[str]) -> Iterator[str]:
    for host in list(dict.fromkeys(hosts))[:MAX_LINK_HOSTS]:
        domain = canonical_domain(host.strip("."))
        if "." in domain and not looks_like_network(domain):
            yield registered_domain(domain)
