"""All that is asked of DNS about one message, under one deadline."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from ubefilter.config.senders import SendersSettings
from ubefilter.message.domains import registered_domain
from ubefilter.message.mail import Mail
from ubefilter.senders.dns_lists import ListQueries, zones
from ubefilter.senders.header import Header
from ubefilter.senders.proof import NO_AUTHOR, Listings, Outcome, Proof
from ubefilter.senders.resolver import Resolver
from ubefilter.senders.verification import verify


class DnsChecks:
    def __init__(
        self, settings: SendersSettings, link_hosts: Callable[[Mail], Iterable[str]]
    ) -> None:
        self._settings = settings
        self._link_hosts = link_hosts
        self._resolver = Resolver(settings.resolver)
        self._zones = zones(settings)
        # Read the public suffix list now, and not in each of the processes that a daemon forks.
        registered_domain("mail.example.com")

    def run(
        self, mail: Mail, header: Header, since: float | None, wants_proof: bool
    ) -> tuple[Proof | None, Listings]:
        session = self._resolver.session(since)
        hosts = self._link_hosts(mail) if self._settings.link_lists else ()
        queries = ListQueries(self._zones, mail.envelope.client_address, hosts, session)
        proof = None
        if wants_proof and self._settings.verify and header.author:
            proof = verify(mail, header.author.rpartition("@")[2], session)
        elif wants_proof and self._settings.verify and mail.envelope.client_address:
            proof = NO_AUTHOR
        listings = queries.wait()
        if proof and proof.outcome is Outcome.UNKNOWN and session.has_failed:
            listings = replace(listings, notes=(proof.why, *listings.notes))
        return proof, listings
