"""Who a person is: one mailbox, with the logins and the addresses that lead to it.

A mailbox is called by its address, or by its bare login if it is a system account's. The store
learns the rest from delivered mail, and publishes it in a file that the daemons may read.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct

from ubefilter.config.patterns import parse_address_pattern, split_address
from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.owners import user_name
from ubefilter.message.domains import in_unicode
from ubefilter.state.directory import file_version, publish_file
from ubefilter.state.notes import read_note

FILE = "people.json"

_AT = "(?:@|%(?:25)?40|&#0?64;|&#x40;)"
_MARK = "(?:0[9ad]|2[0-46-9cf]|3[a-f]|[57][b-d])"
"""The hex codes of the spaces and punctuation that end a name in a link."""
_AFTER_MARK = f"(?<=%{_MARK})|(?<=%25{_MARK})"
INNER_ESCAPE = f"%(?!(?:25)?{_MARK})"
"""One that belongs to a name or an address, as %2B and %40 do."""
WORD_START = rf"(?:(?<![\w.+-])|{_AFTER_MARK})"
_START = rf"(?:{WORD_START}|(?<=<)\d{{8}}\.?\d\d[\w.-]{{0,64}}[.-])"
"""Of an address: as a word, or after the date and time in a Message-ID."""


class Whom(Struct, frozen=True):
    """One person, or one domain with all its people."""

    label: str
    """The mailbox, or `@domain`."""
    names: frozenset[str]
    """The mailboxes, their logins, and the addresses that lead to nobody else."""
    domain: str | None = None
    delimiters: str = "+"
    others: frozenset[str] = frozenset()
    """Other people's names that look like theirs with an extension, as `ann-marie` may."""

    def covers(self, name: str) -> bool:
        """Whether this login or address, in any spelling, is theirs."""
        name = user_name(name)
        if "@" in name and name.rpartition("@")[2] == self.domain:
            return True
        base = name if name in self.others else without_extension(name, self.delimiters)
        return not self.names.isdisjoint((name, base))

    def spellings(self) -> list[tuple[str, str]]:
        """The local part and domain of their addresses, also in Unicode. "" is any local part.

        A bare login is a word like any other, and so is left out.
        """
        addresses = [split_address(name) for name in sorted(self.names) if "@" in name]
        own = [each for each in addresses if each[1] != self.domain]
        own += [("", self.domain)] if self.domain else []
        return [(local, x) for local, domain in own for x in sorted({domain, _in_unicode(domain)})]

    def mention(self) -> re.Pattern[str]:
        """Their whole addresses, also in a bounce address, a link or a Message-ID."""
        forms, marks = [], re.escape(self.delimiters)
        extension = rf"(?:(?:[{marks}]|%2b)[^\s@=<>]{{0,64}})?" if marks else ""
        if extension and (others := [split_address(x)[0] for x in self.others if "@" in x]):
            ends = (each.removeprefix(without_extension(each, self.delimiters)) for each in others)
            extension = f"(?!(?:{'|'.join(map(re.escape, sorted(ends)))})(?:=|{_AT})){extension}"
        for local, domain in (map(_also_in_a_link, each) for each in self.spellings()):
            if local:
                forms.append(f"{_START}{local}{extension}{_AT}{domain}")
                forms.append(rf"(?<![\w.]){local}={domain}")
                forms.append(f"(?<==){domain}={local}{extension}(?=@)")  # SRS
            else:
                anyone = rf"(?:[\w.+=-]|{INNER_ESCAPE}){{1,320}}(?:=|{_AT})"
                start = rf"(?:(?<![\w.+=%-])|{_AFTER_MARK}){anyone}|(?<![\w.-])|{_AFTER_MARK}"
                forms.append(rf"(?:{start}){domain}(?:=[\w.+-]{{1,64}}(?=@))?")
        return re.compile(rf"(?:{'|'.join(forms) or '(?!)'})(?![\w-]|\.\w)", re.IGNORECASE)


class People(Struct, frozen=True):
    mailboxes: tuple[str, ...] = ()
    names: dict[str, str] = {}
    """The mailbox that each name means: its own, a login for an address, or the reverse."""
    aliases: dict[str, tuple[str, ...]] = {}
    """The mailboxes that each other address now leads to."""
    shared: tuple[str, ...] = ()
    """The aliases that have led to several mailboxes, or unproven into another domain."""
    delimiters: str = "+"
    unproven: tuple[str, ...] = ()
    """The aliases that only a header names, which a user may have uploaded."""
    accounts: tuple[str, ...] = ()
    """The bare logins that have folders. Virtualmin names such a login after its domain."""

    def mailbox(self, user: str) -> str:
        """The one name of whoever has this login or address."""
        name = user_name(user)
        base = without_extension(name, self.delimiters)
        return self.names.get(name) or self.names.get(base) or unknown_user(name, self.delimiters)

    def reached_by(self, recipient: str) -> tuple[str, ...]:
        """The mailboxes that get this recipient's mail; the address itself, if none is known."""
        name = user_name(recipient.strip("<> "))
        base = without_extension(name, self.delimiters)
        if mailbox := self.names.get(name) or self.names.get(base):
            return (mailbox,)
        return self.aliases.get(name) or self.aliases.get(base) or (base,)

    def addresses(self, user: str, shared: bool = False) -> frozenset[str]:
        """The user's names and aliases. What a user may see goes by `proven_aliases`."""
        mailbox, barred = self.mailbox(user), set(() if shared else self.shared)
        names = (name for name, each in self.names.items() if each == mailbox)
        aliases = (alias for alias, each in self.aliases.items() if mailbox in each)
        return frozenset([mailbox, *names, *aliases]) - barred

    def proven_aliases(self, user: str) -> tuple[str, ...]:
        """The user's other names, without any alias that only a header claims.

        Nor any in another domain, since a bounce shows its sender the id that proves an alias.
        """
        others = self.addresses(user) - {self.mailbox(user), *self.unproven}
        domains = {"", *self.domains(user)}
        return tuple(sorted(each for each in others if each.partition("@")[2] in domains))

    def domains(self, user: str) -> frozenset[str]:
        """That of the user's address. A system account has those in which its login gets mail."""
        mailbox = self.mailbox(user)
        names = [mailbox] if "@" in mailbox else [n for n, m in self.names.items() if m == mailbox]
        return frozenset(name.rpartition("@")[2] for name in names if "@" in name)

    def whom(self, pattern: str) -> Whom:
        """From an address, a login, `example.org` or `@example.org`. Anything else is an error."""
        name = self._as_domain(pattern) or user_name(pattern)
        if name not in self.names:
            name = _checked_pattern(pattern)
        if name.startswith("@"):
            # Before it had a mailbox, the domain's bare name may have been taken for a login.
            alike = [each for each in self.mailboxes if user_name(f"@{each}") == name]
            people = set(filter(self._as_domain, alike))
            people.update(each for other, each in self.names.items() if other.endswith(name))
            names = {other for other, each in self.names.items() if each in people}
            names.update(self._aliases_within(people))
            return self._whom(name, frozenset(names), name[1:])
        alike = [each for each in self.mailboxes if each.startswith(f"{name}@")]
        if name not in self.names and alike:
            raise UbefilterError(f"{name} could be {' or '.join(alike)}. Give the whole address.")
        return self._whom(self.mailbox(name), self.addresses(name), None)

    def speaker(self, user: str) -> str:
        """Whom an admin means: `@domain` for one of the site's domains, and an alias's mailbox."""
        if domain := self._as_domain(user):
            return domain
        if user in self.names:
            return user
        if "*" in user:
            return _checked_pattern(user)
        reached = self.reached_by(user)
        return reached[0] if len(reached) == 1 and reached[0] in self.mailboxes else user

    def _whom(self, label: str, names: frozenset[str], domain: str | None) -> Whom:
        alike = (each for each in self.names if without_extension(each, self.delimiters) in names)
        return Whom(label, names, domain, self.delimiters, frozenset(alike) - names)

    def _as_domain(self, name: str) -> str:
        """`@domain` if this bare name is one of the site's domains and no account's, or else ""."""
        if "@" in name or user_name(name) in self.accounts:
            return ""
        domain = user_name(f"@{name}")
        return domain if any(each.endswith(domain) for each in self.names) else ""

    def _aliases_within(self, people: set[str]) -> Iterator[str]:
        shared = set(self.shared)
        return (a for a, each in self.aliases.items() if a not in shared and each[0] in people)


def without_extension(name: str, delimiters: str) -> str:
    """As in Postfix, the first of any of the `delimiters` starts an address's extension."""
    local, at, domain = name.rpartition("@") if "@" in name else (name, "", "")
    for delimiter in delimiters:
        local = local.partition(delimiter)[0] or local
    return local + at + domain


def unknown_user(name: str, delimiters: str) -> str:
    """What a user without a known mailbox is called. Real names hold `-` or `.`, but no `+`."""
    return without_extension(name, "+" * ("+" in delimiters))


def ascii_end(text: str) -> str:
    """What a quick search can look for, though it knows letter case in ASCII alone."""
    return re.split(r"[^!-~]", text)[-1]


def _also_in_a_link(text: str) -> str:
    spellings = sorted({text, quote(text, errors="replace")})
    return text and f"(?:{'|'.join(map(re.escape, spellings))})"


def _in_unicode(domain: str) -> str:
    return ".".join(map(in_unicode, domain.split(".")))


def _checked_pattern(pattern: str) -> str:
    """An address, a login or `@domain`."""
    try:
        parsed = parse_address_pattern(pattern.strip().strip("<>"))
    except ValueError:
        parsed = "."
    is_login = parsed.endswith("@") and "@" not in pattern
    if (
        parsed.startswith(".")
        or (parsed.endswith("@") and not is_login)
        or not parsed.isprintable()
    ):
        raise UbefilterError(
            f"{pattern[:100]!r} is neither a user nor a domain. "
            "Write anna@example.org, a login such as anna, or example.org."
        )
    if is_login:
        return parsed[:-1]
    return "@".join(split_address(parsed)) if "@" in parsed else f"@{parsed}"


class LivePeople:
    """Follows the published file. Threads may share it."""

    def __init__(self, config: Config) -> None:
        self._path = config.state_dir / FILE
        self._nobody = People(delimiters=config.policy.recipient_delimiter)
        self._opened: tuple[object, People] = (None, self._nobody)

    def current(self) -> People:
        """The same object for as long as nothing changes. Without the file, nobody is known."""
        if (version := file_version(self._path)) != self._opened[0]:
            self._opened = (version, read_note(self._path, People) or self._nobody)
        return self._opened[1]


def write_people(state_dir: Path, people: People) -> None:
    publish_file(state_dir / FILE, msgspec.json.encode(people))
