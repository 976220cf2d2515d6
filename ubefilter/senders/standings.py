"""What the site's own mail says of senders: whom users wrote to, and who has sent what.

Retraining reads each message once, with `sent_mail.sent_keys` or `sighting`, and then calls
`publish`. The daemons ask `Standings`.
"""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ubefilter.lazy import cached_property
from ubefilter.message.mime import Message
from ubefilter.senders.kinds import Standing, recorded_standing
from ubefilter.senders.odds import Counts, relative_odds
from ubefilter.senders.sent_mail import Sent, table_keys
from ubefilter.state.keyed_tables import LiveTable, Secret, Table, write_table
from ubefilter.state.people import People

TABLE = "senders"
MIN_HISTORY = 3
"""Messages of one label, with none of the other, that give a sender a history."""


class Sighting(NamedTuple):
    standing: str
    sender: int | None
    """The hash of the From address, if it was verified on delivery."""


class Seen(NamedTuple):
    """Received messages that are alike in all of this."""

    standing: str
    sender: int | None
    is_spam: bool
    is_confirmed: bool
    """False if the only label is the filter's own verdict."""
    messages: int


def delivered_standing(message: Message) -> Standing:
    # Shadow mode leaves a forged X-Spam-Status in place, so its own field counts first.
    values = message.values(b"x-ubefilter-status") or message.values(b"x-spam-status")
    return recorded_standing(values[0]) if values else Standing.UNKNOWN


def sighting(raw: bytes, secret: Secret, is_verified: bool = False) -> Sighting:
    """What was recorded in a received message when it was delivered."""
    message = Message(raw)
    standing = delivered_standing(message)
    author = message.author if is_verified or standing.is_verified else None
    return Sighting(standing.value, secret.hash("from", author) if author else None)


def publish(
    state_dir: Path,
    secret: Secret,
    sent: Iterable[Sent],
    seen: Iterable[Seen],
    people: People | None = None,
) -> None:
    """Replace the table that the daemons read."""
    entries: Counter[int] = Counter(dict.fromkeys(table_keys(sent, secret, people or People()), 1))
    by_standing: Counter[tuple[str, bool]] = Counter()
    by_sender: Counter[tuple[int, bool]] = Counter()
    for standing, sender, is_spam, is_confirmed, messages in seen:
        by_standing[standing, bool(is_spam)] += messages
        # A history made of the filter's own verdicts would entrench its mistakes.
        if sender is not None and is_confirmed:
            by_sender[sender, bool(is_spam)] += messages
    for (standing, is_spam), messages in by_standing.items():
        if standing != Standing.UNKNOWN:
            entries[secret.hash("spam" if is_spam else "ham", standing)] = messages
    for (sender, is_spam), messages in by_sender.items():
        if messages >= MIN_HISTORY and not by_sender[sender, not is_spam]:
            entries[sender] = is_spam
    write_table(state_dir, TABLE, secret, entries)


class Standings:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.problem = table.problem

    def __bool__(self) -> bool:
        return bool(self.table)

    def sends_spam(self, address: str) -> bool | None:
        """None without a clear history. Only the whole address counts, never its domain."""
        found = self.table.get("from", address)
        return None if found is None else bool(found)

    @cached_property
    def counts(self) -> dict[Standing, Counts]:
        """Of the mail that was delivered with each standing."""
        get = self.table.get
        return {each: Counts(get("ham", each) or 0, get("spam", each) or 0) for each in Standing}

    @cached_property
    def odds(self) -> dict[Standing, float]:
        return relative_odds(self.counts)


def read_standings(state_dir: Path | None) -> Standings:
    return Standings(LiveTable(state_dir, TABLE).current() if state_dir else Table())
