"""Learning who the site's people are, from the mailboxes' paths and from delivered mail."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from ubefilter.state.people import People, unknown_user, without_extension
from ubefilter.state.sealed_ids import Deliveries
from ubefilter.state.store.database import Database

MAX_ADDRESSES = 1000
"""For one mailbox, which may catch all of a domain's mail. The latest count."""
CURRENT_SECONDS = 30 * 86400
"""An alias has left a mailbox once its mail has gone elsewhere for this long."""
OWNERS = (
    "SELECT DISTINCT owner FROM folders WHERE owner != ''"
    " AND (children = x'' OR EXISTS (SELECT 1 FROM copies WHERE folder = folders.id))"
)
"""A folder that holds only other folders, such as a domain's, is nobody's mailbox."""


def believed(database: Database, deliveries: Deliveries) -> Deliveries:
    """Where our daemons seal the mail, a header's word alone may as well be a user's upload."""
    proven = {address: True for address, is_proven in deliveries.items() if is_proven}
    query = "SELECT 1 FROM deliveries WHERE is_proven AND latest > ? LIMIT 1"
    is_sealed = proven or database.number(query, time.time() - CURRENT_SECONDS)
    return proven if is_sealed else deliveries


def note_deliveries(
    database: Database, mailbox: str, deliveries: Deliveries, when: float | None
) -> None:
    """Within a transaction."""
    if mailbox and not mailbox.startswith("@"):
        latest = min(when or time.time(), time.time())
        database.run_each(
            """INSERT INTO deliveries VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (mailbox, address, is_proven)
            DO UPDATE SET latest = ?4 WHERE latest < ?4""",
            [(mailbox, *each, latest) for each in believed(database, deliveries).items()],
        )


class _Delivery(NamedTuple):
    mailbox: str
    address: str
    is_proven: bool
    latest: float


def read_people(database: Database, delimiters: str) -> People:
    rows = database.rows(
        _Delivery,
        """SELECT mailbox, address, is_proven, latest FROM (
            SELECT *, row_number() OVER (PARTITION BY mailbox ORDER BY latest DESC) AS rank
            FROM deliveries
        ) WHERE rank <= ? ORDER BY mailbox, address""",
        MAX_ADDRESSES,
    )
    owners = dict.fromkeys(database.column(str, f"{OWNERS} ORDER BY 1"))

    def called(user: str) -> str:
        return user if user in owners else unknown_user(user, delimiters)

    def plain(address: str) -> str:
        """A mailbox's own name may hold a delimiter."""
        is_whole = address in owners or address.partition("@")[0] in owners
        return address if is_whole else without_extension(address, delimiters)

    rows = [_Delivery(called(x[0]), plain(x[1]), *x[2:]) for x in rows]
    proven = {each.address for each in rows if each.is_proven}
    pairs = {each[:2] for each in rows if each.is_proven}
    # Proof that an address leads to one mailbox ends every other's claim to it.
    deliveries = [each for each in rows if each.address not in proven or each[:2] in pairs]
    query = "SELECT user FROM corrections WHERE user != '' UNION SELECT mailbox FROM deliveries"
    others = (called(each) for each in database.column(str, query) if not each.startswith("@"))
    names = _names(owners, dict.fromkeys(others), deliveries)
    reached: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for name, address, _, latest in deliveries:
        # An address that has a mailbox is never another's alias, whatever her mail says.
        if address not in names and (mailbox := names.get(name)):
            reached[address][mailbox] = max(latest, reached[address].get(mailbox, 0))
    homes: defaultdict[str, set[str]] = defaultdict(set)
    for name, mailbox in names.items():
        homes[name.partition("@")[2]].add(mailbox)
    aliases, shared = {}, []
    for alias, times in reached.items():
        since = max(times.values()) - CURRENT_SECONDS
        aliases[alias] = tuple(mailbox for mailbox, latest in times.items() if latest >= since)
        residents = None if alias in proven else homes.get(alias.partition("@")[2])
        if len(times) > 1 or (residents and residents.isdisjoint(times)):
            shared.append(alias)
    mailboxes, unproven = sorted(set(names.values())), sorted(aliases.keys() - proven)
    accounts = tuple(each for each in owners if "@" not in each)
    return People(
        tuple(mailboxes), names, aliases, tuple(shared), delimiters, tuple(unproven), accounts
    )


def _names(
    owners: Collection[str], others: Collection[str], deliveries: list[_Delivery]
) -> dict[str, str]:
    """The `owners` have folders. The `others` are known only from their corrections."""
    names = {each: each for each in owners}
    namesakes: defaultdict[str, set[str]] = defaultdict(set)
    for login, address, *_ in deliveries:
        if address.partition("@")[0] == login:
            namesakes[login].add(address)
    # A system account gets its mail under its login, in one domain or several.
    for login in owners:
        for address in sorted(namesakes.get(login, ())):
            names.setdefault(address, login)
    for login, addresses in namesakes.items():
        if login not in names and len(addresses) == 1:
            [address] = addresses
            names[login] = names.setdefault(address, address)
    addressed = {each for each in (*owners, *others) if "@" in each}
    logins = Counter(each.partition("@")[0] for each in addressed)
    for address in sorted(addressed):
        mailbox, login = names.setdefault(address, address), address.partition("@")[0]
        # Only a mailbox that we have seen can claim what someone did under a bare login.
        if logins[login] == 1 and (login not in others or address in owners):
            names.setdefault(login, mailbox)
    return {each: each for each in others} | names
