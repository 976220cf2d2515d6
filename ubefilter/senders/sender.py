"""The look-up of one message's sender, which ends in a standing."""

import re
from dataclasses import dataclass
from itertools import islice

from ubefilter.config.patterns import canonical_domain
from ubefilter.config.site import Config
from ubefilter.message.mail import Mail
from ubefilter.senders.header import Header, message_ids
from ubefilter.senders.history import TABLE, History
from ubefilter.senders.proof import Outcome, Proof
from ubefilter.senders.results import proof_from, trusted_results
from ubefilter.senders.standing import Standing
from ubefilter.state.keyed_tables import LiveTable

MAX_REFERENCES = 50
MAX_BOUNCE_BYTES = 128 * 1024
"""How far into a bounce the returned message's header is looked for."""

_RETURNED_ID = re.compile(rb"^message-id:\s{0,20}<([^<>\s]{1,250})>", re.IGNORECASE | re.MULTILINE)
_NOT_CHECKED = Proof(Outcome.UNKNOWN, "the configuration has no way to verify senders")


@dataclass(frozen=True, slots=True)
class Sender:
    standing: Standing = Standing.UNKNOWN
    authors: tuple[str, ...] = ()
    """Every address in From, in canonical form."""
    author: str | None = None
    """The From address, if there is certainly just one."""
    proof: Proof = _NOT_CHECKED
    note: str | None = None
    """What the admin should hear of: a listing, or a failure to look the sender up."""

    @property
    def is_verified(self) -> bool:
        return self.proof.outcome is Outcome.PASS


class Senders:
    """Threads may share it."""

    def __init__(self, config: Config) -> None:
        hosts = config.policy.trusted_authserv_ids
        self._trusted_ids = {canonical_domain(host.strip()) for host in hosts}
        self.table = LiveTable(config.state_dir, TABLE)
        self.may_block = False

    def look_up(self, mail: Mail, since: float | None = None) -> Sender:
        header, history = Header(mail.raw), History(self.table.current())
        proof = self._proof(header)
        standing = _standing(mail, header, history, proof)
        return Sender(standing, tuple(header.authors), header.author, proof)

    def _proof(self, header: Header) -> Proof:
        if not self._trusted_ids:
            return _NOT_CHECKED
        results = trusted_results(header, self._trusted_ids)
        if results is None:
            return Proof(Outcome.UNKNOWN, "no Authentication-Results field is a trusted host's")
        if header.author is None:
            return Proof(Outcome.NONE, "From does not hold exactly one address")
        return proof_from(results, header.author.rpartition("@")[2])


def _standing(mail: Mail, header: Header, history: History, proof: Proof) -> Standing:
    author = header.author if proof.outcome is Outcome.PASS else None
    if author and history.was_written_to(author):
        return Standing.CORRESPONDENT
    is_reply = bool(history) and any(map(history.was_sent, _answered(mail, header)))
    if proof.outcome is Outcome.FAIL:
        # A mailing list breaks the signature of a true reply, and a forger may copy a thread.
        return Standing.UNVERIFIED if is_reply else Standing.DMARC_FAIL
    if is_reply:
        return Standing.REPLY
    if author:
        by_history = {
            None: Standing.STRANGER,
            False: Standing.KNOWN_GOOD,
            True: Standing.KNOWN_SPAM,
        }
        return by_history[history.sends_spam(author)]
    return Standing.UNVERIFIED if proof.outcome is Outcome.NONE else Standing.UNKNOWN


def _answered(mail: Mail, header: Header) -> list[bytes]:
    """The identifiers of the messages that this one replies to or returns."""
    fields = header.values(b"in-reply-to", b"references")[:2]
    found = [each for value in fields for each in message_ids(value[-8192:])[-MAX_REFERENCES:]]
    is_bounce = (
        mail.envelope.sender in ("", "<>")
        or (header.author or "mailer-daemon@").startswith(("mailer-daemon@", "postmaster@"))
        or any(b"multipart/report" in each.lower() for each in header.values(b"content-type"))
    )
    if is_bounce:
        body = mail.raw[header.body_start : header.body_start + MAX_BOUNCE_BYTES]
        found += [each[1] for each in islice(_RETURNED_ID.finditer(body), MAX_REFERENCES)]
    return found
