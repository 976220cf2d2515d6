"""Who a person is: one mailbox, with the logins and the addresses that lead to it.

A mailbox is called by its address, or by its bare login if it is a system account's. The store
learns the rest from delivered mail, and publishes it in a file that the daemons may read.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from ubefilter.config.patterns import parse_address_pattern, split_address
from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.owners import user_name
from ubefilter.state.directory import file_version, publish_file
from ubefilter.state.notes import read_note

FILE = "people.json"


class Whom(Struct, frozen=True):
    """One person, or one domain with all its people."""

    label: str
    """The mailbox, or `@domain`."""
    names: frozenset[str]
    """The mailboxes, their logins, and the addresses that lead to nobody else."""
    domain: str | None = None
    delimiters: str = "+"

    def covers(self, name: str) -> bool:
        """Whether this login or address, in any spelling, is theirs."""
        name = user_name(name)
        if "@" in name and name.rpartition("@")[2] == self.domain:
            return True
        return not self.names.isdisjoint((name, without_extension(name, self.delimiters)))

    def spellings(self) -> list[tuple[str, str]]:
        """The local part and domain of their addresses, also in Unicode. "" is any local part.

        A bare login is a word like any other, and so is left out.
        """
        addresses = [split_address(name) for name in sorted(self.names) if "@" in name]
        own = [each for each in addresses if each[1] != self.domain]
        own += [("", self.domain)] if self.domain else []
        return [(local, x) for local, domain in own for x in sorted({domain, _in_unicode(domain)})]

    def mention(self) -> re.Pattern[str]:
        """Their whole addresses in a text, also as a bounce address or a link holds them."""
        forms, marks = [], re.escape(self.delimiters)
        extension = rf"(?:[{marks}][^\s@=<>]{{0,64}})?" if marks else ""
        for local, domain in (map(re.escape, each) for each in self.spellings()):
            if local:
                forms.append(rf"(?<![\w.+-]){local}{extension}(?:@|%40){domain}")
                forms.append(rf"(?<![\w.]){local}={domain}")
            else:
                forms.append(r"(?:(?<![\w.+=-])[\w.+=-]{1,320}(?:[@=]|%40)|(?<![\w.-]))" + domain)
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
        name = user_name(pattern)
        if name not in self.names:
            name = _checked_pattern(pattern)
        if name.startswith("@"):
            people = {each for other, each in self.names.items() if other.endswith(name)}
            names = {other for other, each in self.names.items() if each in people}
            names.update(self._aliases_within(people))
            return Whom(name, frozenset(names), name[1:], self.delimiters)
        alike = [each for each in self.mailboxes if each.startswith(f"{name}@")]
        if name not in self.names and alike:
            raise UbefilterError(f"{name} could be {' or '.join(alike)}. Give the whole address.")
        return Whom(self.mailbox(name), self.addresses(name), None, self.delimiters)

    def speaker(self, user: str) -> str:
        """Whom an admin means: `@domain` for one of the site's domains, and an alias's mailbox."""
        if user in self.names:
            return user
        domain = user_name("@" + user.removeprefix("*@"))
        is_ours = "@" not in user and any(each.endswith(domain) for each in self.names)
        if is_ours or user.startswith("*@"):
            return domain
        reached = self.reached_by(user)
        return reached[0] if len(reached) == 1 and reached[0] in self.mailboxes else user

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


def _in_unicode(domain: str) -> str:
    with suppress(UnicodeError):
        return re.sub(r"xn--([^.]+)", lambda label: label[1].encode().decode("punycode"), domain)
    return domain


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
