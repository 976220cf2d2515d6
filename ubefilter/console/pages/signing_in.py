"""Signing in by a link or by the mailbox's password, and signing out."""

from typing import Any
from urllib.parse import urlsplit

from flask import Blueprint, make_response, render_template, request
from msgspec.structs import replace
from werkzeug.wrappers import Response

from ubefilter.config.address import InetAddress, is_local
from ubefilter.config.site import Config
from ubefilter.console.links import Grant, Link, Role
from ubefilter.console.passwords import Refused, Throttled
from ubefilter.console.sessions import new_token
from ubefilter.console.visit import ANYONE, Visit, admits, current, go_to
from ubefilter.errors import UbefilterError
from ubefilter.policy.log import log

MAX_READ_MESSAGES = 1000

pages = Blueprint("signing_in", __name__)

_NOTES = {
    "expired": "That link has expired, or is not complete.",
    "used": "That link has been used. Ask your admin for a new one.",
    "out": "You have signed out.",
}


def cookie_name(config: Config, kind: str = "session") -> str:
    """A browser lets no other host of the domain set a cookie with that prefix."""
    return f"{'__Host-' * _has_tls(config)}ubefilter-{kind}"


def csrf_token(visit: Visit) -> str:
    """Before there is a session, a cookie of its own holds it."""
    if visit.found:
        return visit.found.csrf
    return request.cookies.get(cookie_name(visit.config, "form"), "")


@pages.get("/sign-in")
@admits(*ANYONE)
def form() -> Response:
    """Every answer to a token is a redirect, so that no page has one in its address."""
    visit = current()
    if (token := request.args.get("token")) is None:
        return _form(note=_NOTES.get(request.args.get("note", ""), ""))
    if (link := visit.links.open(token.strip())) is None:
        return go_to(".form", note="expired")
    if (grant := link.grant).role is not Role.READER:
        if not visit.links.is_used(link):
            return _begin(grant, go_to("overview.show"), link)
        is_in = visit.found and visit.found.grant == grant
        return go_to("overview.show") if is_in else go_to(".form", note="used")
    if grant.messages:
        target = go_to("messages.show", id=grant.messages[0])
    else:
        target = go_to("settings.digest", owner=grant.name * visit.is_admin)
    user = visit.site.people.current().mailbox(grant.name)
    if not (visit.found and visit.scope.covers(user)):
        return _begin(grant, target)
    # A digest's link adds to a session that covers its user, and takes nothing from it.
    if visit.role is Role.READER:
        ids = dict.fromkeys([*grant.messages, *visit.session.grant.messages])
        visit.session.grant = replace(grant, messages=tuple(ids)[:MAX_READ_MESSAGES])
    return target


@pages.post("/sign-in")
@admits(*ANYONE)
def by_password() -> Response:
    site, login = current().site, request.form.get("login", "")
    if not _takes_passwords(site.config):
        return _form(403)
    try:
        password = request.form.get("password", "")
        grant = site.passwords.check(login, password, _client(), site.people.current())
    except (Refused, Throttled) as error:
        # Not the login: people type their password there by mistake.
        log(f"console: sign-in refused: client={_client()}")
        return _form(429 if isinstance(error, Throttled) else 403, str(error), login)
    except UbefilterError as error:
        log(f"console: {error}")
        problem = "The mail server cannot check your password just now. Ask your admin for a link."
        return _form(503, problem, login)
    return _begin(grant, go_to("overview.show"))


@pages.post("/sign-out")
@admits(*Role)
def out() -> Response:
    visit, response = current(), go_to(".form", note="out")
    visit.site.sessions.end(visit.session)
    response.delete_cookie(cookie_name(visit.config), **_cookie_flags(visit.config))
    return response


def _form(status: int = 200, problem: str = "", login: str = "", note: str = "") -> Response:
    visit = current()
    token, takes_passwords = csrf_token(visit) or new_token(), _takes_passwords(visit.config)
    values = {"problem": problem, "login": login, "note": note, "takes_passwords": takes_passwords}
    response = make_response(render_template("sign-in.html", token=token, **values), status)
    if not visit.found:
        response.set_cookie(cookie_name(visit.config, "form"), token, **_cookie_flags(visit.config))
    return response


def _begin(grant: Grant, response: Response, link: Link | None = None) -> Response:
    visit = current()
    if visit.found:
        visit.site.sessions.end(visit.found)
    session = visit.site.sessions.begin(grant, visit.links.key, link)
    log(f"console: signed in: role={grant.role} who={grant.who or grant.name} client={_client()}")
    response.set_cookie(cookie_name(visit.config), session.id, **_cookie_flags(visit.config))
    return response


def _cookie_flags(config: Config) -> dict[str, Any]:
    # Not Strict, under which a link in webmail would arrive without its new cookie.
    return {"secure": _has_tls(config), "httponly": True, "samesite": "Lax"}


def _has_tls(config: Config) -> bool:
    return urlsplit(config.console.url or "").scheme == "https"


def _takes_passwords(config: Config) -> bool:
    """Only where the browser is on this machine, or reaches it over TLS."""
    if not config.console.imap:
        return False
    scheme = request.headers.get("X-Forwarded-Proto", "").lower()
    if _has_tls(config):
        return scheme == "https" or (not scheme and _is_here(request.remote_addr))
    public = urlsplit(config.console.url or "//localhost").hostname
    return all(map(_is_here, (request.remote_addr, _client(), public)))


def _client() -> str:
    """A proxy on this machine puts its own client last."""
    peer = request.remote_addr or ""
    named = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
    return "".join(named[:45].split()) if named and _is_here(peer) else peer


def _is_here(host: str | None) -> bool:
    return is_local(InetAddress(host or "", 0))
