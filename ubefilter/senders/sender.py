"""The look-up of one message's sender, which ends in a standing."""

from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct

from ubefilter.budget import Stage
from ubefilter.config.patterns import Client as Address
from ubefilter.config.patterns import parse_network
from ubefilter.config.site import Config
from ubefilter.lazy import cached_property
from ubefilter.message.mail import Envelope
from ubefilter.message.mime import Message
from ubefilter.senders.client import Client, find_client
from ubefilter.senders.kinds import Standing
from ubefilter.senders.mailing_lists import list_id, list_names
from ubefilter.senders.proof import NO_AUTHOR, Listings, Outcome, Proof, Result, Verification
from ubefilter.senders.replies import is_reply
from ubefilter.senders.results import TrustedHosts, list_pass, proof_from
from ubefilter.senders.sent_mail import SentMail
from ubefilter.senders.standings import TABLE, Standings
from ubefilter.state.keyed_tables import LiveTable
from ubefilter.state.people import LivePeople

if TYPE_CHECKING:
    from ubefilter.senders.dns_checks import DnsChecks

_NOT_CHECKED = Proof(Outcome.UNKNOWN, "the configuration has no way to verify senders", False)
_NO_FIELD = Proof(Outcome.UNKNOWN, "no Authentication-Results field is from a trusted host")
_BROKE_OFF = Proof(Outcome.UNKNOWN, "the check broke off")
_BY_HISTORY = {None: Standing.STRANGER, False: Standing.KNOWN_GOOD, True: Standing.KNOWN_SPAM}


class Sender(Struct, frozen=True):
    standing: Standing
    proof: Proof = _NOT_CHECKED
    note: str | None = None
    """What the admin should hear of: a listing, or a failure to look the sender up."""
    has_listed_client: bool = False
    """The client is on a DNS list, and no good standing outweighs that."""
    list_names: tuple[str, ...] = ()
    """Those of the mailing list that has verifiably sent the message."""

    @property
    def is_verified(self) -> bool:
        return self.proof.outcome is Outcome.PASS

    @property
    def is_forged(self) -> bool:
        """By the word of the From domain, which asks that such mail be kept out of inboxes."""
        return self.proof.is_enforced

    @property
    def verification(self) -> Verification:
        if self.is_verified:
            return Verification.VERIFIED
        return Verification.UNPROVEN if self.proof.was_attempted else Verification.UNCHECKED


NOT_LOOKED_UP = Sender(Standing.UNKNOWN)


class Senders:
    """What a site knows of senders, and its ways to check them. Threads may share it."""

    def __init__(self, config: Config) -> None:
        self.settings = config.senders
        self.trusted_hosts = TrustedHosts(config.policy.trusted_authserv_ids)
        self.people = LivePeople(config)
        self.relays = list(map(parse_network, config.senders.relays))
        self._table = LiveTable(config.state_dir, TABLE)
        self._standings_of = lru_cache(1)(Standings)
        self.dns: DnsChecks | None = None
        if config.senders.asks_dns:
            # Imported here: the DNS libraries take longer to load than all the rest.
            from ubefilter.senders import dns_checks

            self.dns = dns_checks.DnsChecks(config.senders)

    @property
    def standings(self) -> Standings:
        """As retraining last published it."""
        return self._standings_of(self._table.current())

    def is_named_relay(self, address: Address | None) -> bool:
        return address is not None and any(address in network for network in self.relays)


class LookUp:
    """Of one message. Its client and its sender share one limit on the wait for DNS."""

    def __init__(
        self, senders: Senders, envelope: Envelope, message: Message, since: float | None
    ) -> None:
        """The time since that reading of `time.monotonic` counts as waited already."""
        self._senders, self._envelope, self._message = senders, envelope, message
        self._session = senders.dns and senders.dns.resolver.session(since)

    @cached_property
    def client(self) -> Client:
        """It needs nothing of the body."""
        return find_client(self._envelope, self._message, self._is_relay)

    @property
    def relayed_client(self) -> Client | None:
        """The client, if a known relay has accepted the message from it."""
        may_have_relays = self._senders.relays or self._senders.dns
        return self.client if may_have_relays and self.client.relay else None

    def sender(self) -> Sender:
        senders, envelope, message = self._senders, self._envelope, self._message
        proof, of_list, is_final = self._by_trusted_host()
        listings = Listings()
        if (dns := senders.dns) and (session := self._session):
            client, links, trusted = (
                self.client,
                dns.link_hosts(message),
                proof if is_final else None,
            )
            own, own_list, listings = message.budget.run(
                Stage.DNS, lambda: dns.run(envelope, message, client, links, trusted, session)
            ) or (_BROKE_OFF if senders.settings.verify else None, None, listings)
            if own and (own.outcome is not Outcome.UNKNOWN or proof.outcome is Outcome.UNKNOWN):
                proof = own
            of_list = of_list or own_list
        standings = senders.standings
        names = list_names(message, envelope.sender, of_list) if of_list else ()
        sent = self._sent_mail(standings) if standings else None
        # A list that re-encodes a post leaves nothing of its author's signature to check.
        if proof.outcome is Outcome.FAIL and sent and any(map(sent.was_written_to, names)):
            proof = Proof(Outcome.NONE, f"{proof.why}, but a list that users write to passed it on")
        standing = self._standing(standings, sent, proof)
        # Honest senders share a listed relay with others, but the links are their own.
        has_listed_client = listings.has_client and not standing.is_established
        if listings.has_link or has_listed_client:
            standing = Standing.LISTED
        notes = [*listings.notes, proof.why if proof.is_enforced else None, standings.problem]
        note = "; ".join(filter(None, notes)) or None
        return Sender(standing, proof, note, has_listed_client, names)

    def _is_relay(self, address: Address) -> bool | None:
        if self._senders.is_named_relay(address):
            return True
        dns, session, envelope = self._senders.dns, self._session, self._envelope
        if not (dns and session and envelope.recipients and envelope.client_address):
            return False
        return self._message.budget.run(Stage.DNS, lambda: dns.is_relay(address, envelope, session))

    def _by_trusted_host(self) -> tuple[Proof, Result | None, bool]:
        """The proof of From, that of the list, and whether the host has settled the former."""
        message, hosts = self._message, self._senders.trusted_hosts
        if not hosts:
            return _NOT_CHECKED, None, False
        if (report := hosts.report(message, self._envelope, self.client)) is None:
            return _NO_FIELD, None, False
        domain = (message.author or "").rpartition("@")[2]
        proof = proof_from(report, domain, self.client)
        if not domain and proof.outcome is not Outcome.FAIL:
            proof = NO_AUTHOR
        identifier = list_id(message)
        of_list = list_pass(report, identifier) if identifier else None
        return proof, of_list, proof.outcome in (Outcome.PASS, Outcome.FAIL)

    def _sent_mail(self, standings: Standings) -> SentMail:
        # Where the front end names no recipient, as under spamc, the header has to do.
        told = self._envelope.recipients
        recipients = told or self._message.addresses(b"delivered-to", b"to", b"cc")
        return SentMail(standings.table, self._senders.people.current, recipients, not told)

    def _standing(self, standings: Standings, sent: SentMail | None, proof: Proof) -> Standing:
        if proof.outcome is Outcome.FAIL:
            return Standing.DMARC_FAIL
        author = self._message.author if proof.outcome is Outcome.PASS else None
        if sent and author and sent.was_written_to(author):
            return Standing.CORRESPONDENT
        if sent and is_reply(self._envelope, self._message, sent):
            return Standing.REPLY
        if author:
            return _BY_HISTORY[standings.sends_spam(author)]
        return Standing.UNVERIFIED if proof.outcome is Outcome.NONE else Standing.UNKNOWN
