"""The allow and deny lists, of networks and of senders."""

import re
from collections.abc import Iterator
from pathlib import Path

from ubefilter.config.patterns import Network, canonical_domain, parse_list_entry
from ubefilter.config.policy import PolicySettings
from ubefilter.config.section import read_text
from ubefilter.errors import UbefilterError
from ubefilter.message.mail import Envelope
from ubefilter.policy.authentication import has_aligned_pass
from ubefilter.policy.headers import field_values
from ubefilter.policy.matching import NetworkTable, address_patterns, split_address
from ubefilter.policy.verdict import Reason

MAX_FROM_LENGTH = 2000


class AccessLists:
    """Among networks, and among senders, the most specific entry wins. Between them, allow does."""

    def __init__(self, policy: PolicySettings) -> None:
        allowed = set(_entries(policy.allow, policy.allow_files))
        denied = set(_entries(policy.deny, policy.deny_files))
        if both := allowed & denied:
            raise UbefilterError(
                f"{min(map(str, both))} is on both the allow and the deny list. Remove it from one."
            )
        self._trusted_ids = {canonical_domain(host.strip()) for host in policy.trusted_authserv_ids}
        senders = [entry for entry in allowed if isinstance(entry, str)]
        if senders and not self._trusted_ids:
            raise UbefilterError(
                f"the allow list names the sender {min(senders)}, but anyone can forge that. Set "
                "policy.trusted_authserv_ids to the host that checks DKIM or SPF for you."
            )
        entries = {entry: entry in allowed for entry in allowed | denied}
        self._senders = {key: allow for key, allow in entries.items() if isinstance(key, str)}
        self._networks = NetworkTable(
            {key: allow for key, allow in entries.items() if not isinstance(key, str)}
        )

    def find(self, raw: bytes, envelope: Envelope) -> Reason | None:
        network = self._networks.find(envelope.client_address)
        if network:
            return Reason.ALLOWED_NETWORK
        sender = self._find_sender(raw, envelope) if self._senders else None
        if sender is not None:
            return Reason.ALLOWED_SENDER if sender else Reason.DENIED_SENDER
        return None if network is None else Reason.DENIED_NETWORK

    def _find_sender(self, raw: bytes, envelope: Envelope) -> bool | None:
        authors, complete = _authors(raw)
        if complete and len(authors) == 1 and self._entry(authors[0]):
            results = field_values(raw, b"authentication-results")
            if has_aligned_pass(results, self._trusted_ids, split_address(authors[0])[1]):
                return True
            # Unproven, the address is one more in its domain, which may be denied.
            if any(self._senders.get(key) is False for key in address_patterns(authors[0])):
                return False
        addresses = [*authors, envelope.sender] if envelope.sender else authors
        return False if any(self._entry(address) is False for address in addresses) else None

    def _entry(self, address: str) -> bool | None:
        for pattern in address_patterns(address):
            if pattern in self._senders:
                return self._senders[pattern]
        return None


def _authors(raw: bytes) -> tuple[list[str], bool]:
    """The addresses in From, and whether it is one field that was read to its end."""
    # Imported here: it is slow to load, and a site with no sender list never needs it.
    from email.utils import getaddresses

    values = field_values(raw, b"from")
    text = ", ".join(" ".join(value.split()) for value in values)
    try:
        pairs = getaddresses([text[:MAX_FROM_LENGTH]])
    except RecursionError:  # It recurses on nested comments.
        return [], False
    complete = len(values) == 1 and len(values[0]) <= MAX_FROM_LENGTH
    return [address for _, address in pairs if "@" in address], complete


def _entries(inline: tuple[str, ...], files: tuple[Path, ...]) -> Iterator[Network | str]:
    yield from map(parse_list_entry, inline)
    for path in files:
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if entry := re.sub(r"(^|\s)#.*", "", line).strip():
                try:
                    yield parse_list_entry(entry)
                except ValueError as error:
                    raise UbefilterError(f"{path}, line {number}: {error}") from error
