"""What the pages work with: the site, one request's visitor, and the roles that a route admits."""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

from flask import current_app, g, redirect, url_for
from werkzeug.wrappers import Response

from ubefilter.config.site import Config
from ubefilter.console.links import Links, Role
from ubefilter.console.passwords import Passwords
from ubefilter.console.sessions import Session, Sessions
from ubefilter.console.wording import sentence
from ubefilter.dovecot.mover import Mover
from ubefilter.dovecot.mover_socket import can_move
from ubefilter.errors import UbefilterError
from ubefilter.history.database import Database
from ubefilter.history.faults import Forbidden, Unavailable
from ubefilter.history.messages import History
from ubefilter.history.preferences import Preferences
from ubefilter.history.rows import domain_of
from ubefilter.history.scope import Scope
from ubefilter.model.file import load_model
from ubefilter.model.locate import model_path
from ubefilter.policy.judge import Judge
from ubefilter.policy.log import log
from ubefilter.pullback.actions import Actions
from ubefilter.state.directory import file_version
from ubefilter.state.people import LivePeople

QUERY_SECONDS = 30
MAX_SUGGESTED = 500

ADMINS = (Role.SITE, Role.DOMAIN)
MEMBERS = (*ADMINS, Role.USER)
ANYONE = (*Role, None)

_PATH = re.compile(r"(?:^|[\s(])/\w")

View = TypeVar("View", bound=Callable[..., Any])


def admits(*roles: Role | None) -> Callable[[View], View]:
    """None stands for someone who has not signed in. A route without this admits nobody."""

    def mark(view: View) -> View:
        view.roles = roles  # type: ignore[attr-defined]
        return view

    return mark


class Site:
    """What all requests share."""

    def __init__(self, config: Config, mover: Mover | None = None) -> None:
        self.config, self.mover = config, mover
        self.database, self.people = Database(config), LivePeople(config)
        self.sessions, self.passwords = Sessions(), Passwords(config.console)
        self._lock, self.settling = threading.Lock(), threading.Lock()
        self._judge: tuple[object, Judge] | None = None

    @property
    def can_move(self) -> bool:
        return self.mover is not None or can_move()

    @property
    def verifies_senders(self) -> bool:
        return self.config.senders.verify or bool(self.config.policy.trusted_authserv_ids)

    def judge(self) -> Judge:
        """With the model that the daemons serve now."""
        with self._lock:
            version = file_version(path := model_path(self.config))
            if self._judge is None or self._judge[0] != version:
                self._judge = (version, Judge(load_model(path), self.config, prepared=False))
            return self._judge[1]


class Visit:
    """One request. Pages reach mail and settings only through this, and so only within `scope`."""

    def __init__(self, site: Site, cookie: str) -> None:
        self.site, self.config, self.database = site, site.config, site.database
        self.links = Links(site.config)
        self.found = site.sessions.find(cookie, self.links.key)

    def settle_link(self) -> None:
        """A mail scanner opens a link, and the page that it leads to, before its reader does.

        So a link belongs to the first session that goes further, and the others end.
        """
        with self.site.settling:
            if not (session := self.found) or not (link := session.link):
                return
            if self.links.is_used(link):
                self.site.sessions.end(session)
                self.found = None
            elif session.has_landed:
                self.links.use(link)
                session.link = None
            session.has_landed = True

    @property
    def session(self) -> Session:
        assert self.found is not None
        return self.found

    @property
    def role(self) -> Role | None:
        return self.found.grant.role if self.found else None

    @property
    def is_admin(self) -> bool:
        return self.role in ADMINS

    def may_open(self, endpoint: str) -> bool:
        return self.role in getattr(current_app.view_functions[endpoint], "roles", ())

    @cached_property
    def scope(self) -> Scope:
        return self.session.grant.scope(self.site.people.current())

    @property
    def own_name(self) -> str:
        """The mailbox, `@domain`, or nothing for the site."""
        return self.scope.user or (f"@{self.scope.domain}" if self.scope.domain else "")

    @cached_property
    def history(self) -> History:
        return History(self.database, self.scope)

    @cached_property
    def preferences(self) -> Preferences:
        return Preferences(self.database, self.scope)

    def owner(self, text: str) -> str:
        """Whose settings a page is about: by default, the visitor's own."""
        return self.preferences.owner(text.strip()) if text.strip() else self.own_name

    def known_owners(self) -> list[str]:
        """To suggest: the domains, and then the users."""
        names = {*self.preferences.owners(), *self.site.people.current().mailboxes}
        names |= {f"@{domain_of(each)}" for each in names if "@" in each}
        ordered = sorted(filter(self.scope.covers, names), key=lambda name: (name[0] != "@", name))
        return ordered[:MAX_SUGGESTED]

    def scope_of(self, owner: str) -> Scope:
        """The part of the visitor's scope that is this owner's."""
        self.scope.require(owner)
        if owner == self.own_name:
            return self.scope
        if owner.startswith("@"):
            return Scope(self.scope.who, domain=owner[1:])
        aliases = Scope.of_user(self.site.people.current(), owner).aliases
        return Scope(self.scope.who, None, owner, tuple(filter(self.scope.covers, aliases)))

    def actions(self, scope: Scope | None = None) -> Actions:
        if not self.site.can_move:
            raise UbefilterError(
                "the console cannot reach the mailboxes, so this message cannot be had.\n"
                "It needs Dovecot and ubefilter-mover.socket on its own machine."
            )
        return Actions(self.database, scope or self.scope, self.site.mover)

    def explained(self, error: Exception) -> str:
        """Paths, hosts and advice are for the site's admin alone."""
        if self.role is Role.SITE:
            return sentence(error)
        if isinstance(error, Unavailable | OSError) or _PATH.search(str(error)):
            log(f"console: {error}")
            return "The server could not do that just now. Try again, or tell your admin."
        return sentence(str(error).partition("\n")[0])

    @contextmanager
    def reporting(self, start: str = "") -> Iterator[None]:
        """What goes wrong is shown on the next page."""
        try:
            yield
        except Forbidden:
            raise
        except (UbefilterError, OSError) as error:
            self.session.tell(start + self.explained(error), "problem")


def current() -> Visit:
    visit: Visit = g.visit
    return visit


def go_to(endpoint: str, **values: Any) -> Response:
    return redirect(url_for(endpoint, **{k: v for k, v in values.items() if v}), 303)
