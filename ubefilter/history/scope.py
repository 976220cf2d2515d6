"""Whose mail and settings a role may see and change. Every query takes its limits from here."""

from dataclasses import dataclass
from typing import Any

from ubefilter.history.faults import Forbidden
from ubefilter.history.rows import domain_of
from ubefilter.state.people import People


@dataclass(frozen=True, slots=True)
class Scope:
    """One user, one domain, or with neither, the whole site. Names are in canonical form."""

    who: str
    """The person, for the log of changes."""
    domain: str | None = None
    user: str | None = None
    aliases: tuple[str, ...] = ()
    """The other addresses that lead to the user's mailbox."""
    messages: frozenset[str] | None = None
    """The only ids that it may see, for whoever holds a link from a digest."""

    def __post_init__(self) -> None:
        if "" in (self.domain, self.user) or None not in (self.domain, self.user):
            raise ValueError("a scope is one user, one domain or the site")

    @classmethod
    def of_user(cls, people: People, user: str) -> "Scope":
        mailbox = people.mailbox(user)
        return cls(mailbox, None, mailbox, people.proven_aliases(user))

    @property
    def is_site(self) -> bool:
        return self.domain is None and self.user is None

    def covers(self, name: str, is_outgoing: bool = False) -> bool:
        """Whether this mailbox or `@domain` is the role's.

        An alias may be a stranger's address that forwards here, so none counts for outgoing mail.
        """
        if self.user is not None:
            return name == self.user or (name in self.aliases and not is_outgoing)
        return self.domain is None or domain_of(name) == self.domain

    def shows(self, id: str) -> bool:
        return self.messages is None or id in self.messages

    def require(self, name: str) -> None:
        if not self.covers(name):
            raise Forbidden(f"{self.who} may not see or change the settings of {name}.")

    def limits(self, mailbox: Any, domain: Any, is_outgoing: Any = None) -> list[Any]:
        """`covers` as conditions on columns."""
        if self.user is None:
            return [] if self.domain is None else [domain == self.domain]
        tests = [mailbox.in_((self.user, *self.aliases))]
        if self.aliases and is_outgoing is not None:
            tests.append((mailbox == self.user) | ~is_outgoing)
        return tests


SITE = Scope("admin")
