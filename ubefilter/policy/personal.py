"""A user's later mail of the same sender or campaign follows that user's correction.

The daemons may not read the store, so retraining gives them a table of keyed hashes. A sender's
address proves nothing by itself, so each entry says how well proven the mail must be: junking a
forgery does not junk the real sender, and rescuing the real sender does not let forgeries in.
"""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import chain

from ubefilter.config.site import Config
from ubefilter.mailboxes.delivery import delivered_to
from ubefilter.mailboxes.mailings import claimed_sender, claims_own_signature, is_list_post
from ubefilter.message.mime import Message
from ubefilter.message.sketch import SKETCH_BYTES
from ubefilter.policy.headers import recorded_verdict
from ubefilter.policy.verdict import Reason
from ubefilter.senders.kinds import Standing
from ubefilter.senders.sender import Sender
from ubefilter.state.keyed_tables import (
    LiveTable,
    Secret,
    Table,
)
from ubefilter.state.people import LivePeople, People

TABLE = "personal"
REMEMBERED_RECIPIENTS = 1024
BAND_BYTES = 4
MIN_BANDS = 4
"""Of a sketch's 16. Texts with 80% in common nearly always share so many, and with 50% hardly."""
JUNKED_IN_A_ROW = 3
"""Messages of a mixed sender, before all its mail is tagged again."""

_BANDS = [(bytes([at]), slice(at, at + BAND_BYTES)) for at in range(0, SKETCH_BYTES, BAND_BYTES)]
_ENTRY = struct.Struct("<qB")
_SPAM_SHIFT = 4
"""An entry holds two sets of these bits: low for mail to pass, and high for mail to tag."""
_VERIFIED, _UNVERIFIED, _FAILED, _UNCHECKED, _ANY = 1, 2, 4, 8, 15
_PROOFS = {Standing.DMARC_FAIL: _FAILED, Standing.UNKNOWN: _UNCHECKED}
# By the proof of the corrected message: the mail that follows if it was ham, and if it was spam.
_FOLLOWS = {
    _VERIFIED: (_VERIFIED, _ANY),
    _UNVERIFIED: (_ANY ^ _FAILED, _ANY ^ _VERIFIED),
    _FAILED: (_VERIFIED, _ANY ^ _VERIFIED),
    _UNCHECKED: (_VERIFIED | _UNCHECKED, _ANY),
}

_MIXED = 0
"""In place of those bits: the user had to rescue mail that her own correction got tagged. So the
sender sends both kinds, as a contact form or a forum does."""
_NAMES_SCOPES = 2
"""In a user's own entry: the table says in which scopes she has bands. Older tables did not."""

Voices = tuple["_Voice", ...]
"""Those who speak for one mailbox: its user, and then its domain."""


class Personal:
    """Threads may share it."""

    def __init__(self, config: Config) -> None:
        self.table = LiveTable(config.state_dir, TABLE)
        self.people = LivePeople(config)
        self._most_recipients = config.limits.recipients
        self._known: tuple[Table, People, Callable[[str], list[Voices]]] | None = None

    def opinions(
        self, message: Message, sender: Sender, recipients: Sequence[str], is_tagged: bool = False
    ) -> set[bool | None]:
        """Whether the mailboxes that it goes to take it for spam. None for one with no opinion.

        If it `is_tagged` anyway, the work of comparing it with junked texts is saved.
        """
        if not recipients or not (table := self.table.current()):
            return {None}
        people, known = self.people.current(), self._known
        if known is None or known[0] is not table or known[1] is not people:
            # A site's mail goes to the same few addresses.
            remembered = lru_cache(REMEMBERED_RECIPIENTS)(partial(_readers, table, people))
            self._known = known = (table, people, remembered)
        readers = set(chain.from_iterable(map(known[2], recipients[: self._most_recipients])))
        if len(recipients) > self._most_recipients:
            readers.add(())
        if not any(readers):
            return {None}
        proof = _VERIFIED if sender.is_verified else _proof_of(sender.standing)
        sender_key = _sender_key(message, proof == _VERIFIED)
        # What a user junked may be a close copy of an established sender's real mail.
        labels = (False,) if is_tagged or sender.standing.is_established else (False, True)
        found = set()
        for voices in readers:
            said = None
            for voice in voices:
                if (said := voice.opinion(message, sender_key, proof, labels)) is not None:
                    break
            found.add(said)
        return found


class _Voice:
    """One user's corrections. What is the same for every message is worked out once."""

    def __init__(self, table: Table, user: str, own_entry: int) -> None:
        self._table, self._names_scopes = table, own_entry & _NAMES_SCOPES
        self._sender, self._scope = (table.secret.prefix(k, user) for k in ("sender", "scope"))
        self._user = user
        self._junked = self._bands_in(_campaign_scope("", is_spam=True))

    def opinion(
        self, message: Message, sender_key: str, proof: int, labels: tuple[bool, ...]
    ) -> bool | None:
        """By its sender, or else by the texts that were given one of these labels."""
        bits = self._table.at(self._sender.hash(sender_key)) or 0
        if bits & (proof | proof << _SPAM_SHIFT):
            return not bits & proof
        for is_spam in labels:
            scope = _campaign_scope(message.author or "", is_spam)
            prefix = self._junked if is_spam else self._bands_in(scope)
            if prefix and self._has_bands(prefix, message, proof << _SPAM_SHIFT * is_spam):
                return is_spam
        return None

    def _has_bands(self, prefix: Secret, message: Message, wanted: int) -> bool:
        bands = _bands(message)
        misses_left = len(bands) - MIN_BANDS
        for key in map(prefix.hash, bands):
            misses_left -= not (self._table.at(key) or 0) & wanted
            if misses_left < 0:
                return False
        return bool(bands)

    def _bands_in(self, scope: str) -> Secret | None:
        if self._names_scopes and not self._table.at(self._scope.hash(scope)):
            return None
        return self._table.secret.prefix("band", self._user, scope)


def _readers(table: Table, people: People, recipient: str) -> list[Voices]:
    def voices(mailbox: str) -> Voices:
        names = [mailbox, *(f"@{domain}" for domain in sorted(people.domains(mailbox)))]
        return tuple(_Voice(table, n, bits) for n in names if (bits := table.get("user", n)))

    return list(map(voices, people.reached_by(recipient)))


def correction_keys(
    message: Message, user: str, is_spam: bool, by_text: bool, secret: Secret
) -> bytes:
    """The entries that one correction adds to the table. They start with `user_key`."""
    recorded = recorded_verdict(message.raw)
    standing = recorded.standing if recorded else Standing.UNKNOWN
    # Version 0.2.0 did not record the proof beside these, and a rescue must not let forgeries in.
    may_be_proven = standing is Standing.REPLY or (
        standing is Standing.LISTED and claims_own_signature(message.server_fields)
    )
    is_proven = (recorded and recorded.is_verified) or (may_be_proven and not is_spam)
    follows = _FOLLOWS[_VERIFIED if is_proven else _proof_of(standing)][is_spam]
    author, is_post = message.author or "", is_list_post(message.server_fields)
    # A list's posts share a footer and often a From, so only the very same text follows a post.
    bands = _bands(message)[: MIN_BANDS if is_post else None] if by_text else []
    scope = _campaign_scope(author, is_spam)
    keys = [
        secret.hash("scope", user, scope),
        *map(secret.prefix("band", user, scope).hash, bands),
    ]
    # Spam often forges its recipient's own address.
    own = {user, *delivered_to(message.server_fields)}
    senders = []
    if author and not is_post and own.isdisjoint((author, author.partition("@")[0])):
        senders = [secret.hash("sender", user, _sender_key(message, e)) for e in (False, True)]
    entries = [(key, follows << _SPAM_SHIFT * is_spam) for key in [*keys, *dict.fromkeys(senders)]]
    if recorded and recorded.reason == Reason.CORRECTION and recorded.is_spam and not is_spam:
        entries += [(key, _MIXED) for key in senders]
    return user_key(user, secret) + b"".join(_ENTRY.pack(*each) for each in entries)


def user_key(user: str, secret: Secret) -> bytes:
    return _ENTRY.pack(secret.hash("user", user), 1 | _NAMES_SCOPES)


def table_entries(oldest_first: Iterable[bytes]) -> dict[int, int]:
    entries: dict[int, int] = {}
    junked_since_rescue: dict[int, int] = {}
    for key, bits in _ENTRY.iter_unpack(b"".join(oldest_first)):
        # A later correction takes the place of an earlier one for the mail that it covers.
        opposite = (bits << _SPAM_SHIFT | bits >> _SPAM_SHIFT) & 0xFF
        if bits == _MIXED or key in junked_since_rescue:
            count = junked_since_rescue[key] + 1 if bits >> _SPAM_SHIFT else 0
            junked_since_rescue[key] = count
            if 0 < count < JUNKED_IN_A_ROW:
                bits = 0
        entries[key] = entries.get(key, 0) & ~opposite | bits
    return entries


def _proof_of(standing: Standing) -> int:
    return _VERIFIED if standing.is_verified else _PROOFS.get(standing, _UNVERIFIED)


def _sender_key(message: Message, is_verified: bool) -> str:
    if message.author is None:
        return ""
    return message.author if is_verified else str(claimed_sender(message.server_fields))


def _campaign_scope(author: str, is_spam: bool) -> str:
    """Spam changes its senders. A copy of good mail from another domain is not that good mail."""
    return "" if is_spam else "@" + author.rpartition("@")[2]


def _bands(message: Message) -> list[bytes]:
    whole = message.sketch
    return [place + whole[span] for place, span in _BANDS] if whole else []
