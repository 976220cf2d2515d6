"""The web application, and the checks that every request passes before it reaches a page."""

import hmac
import ipaddress
import socket
from urllib.parse import urlsplit

from flask import Flask, abort, g, render_template, request
from flask.typing import ResponseReturnValue
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Response

from ubefilter.config.address import InetAddress, parse_address
from ubefilter.config.site import Config
from ubefilter.console import wording
from ubefilter.console.pages import messages, models, overview, settings, signing_in, strictness
from ubefilter.console.visit import Site, Visit, go_to
from ubefilter.dovecot.mover import Mover
from ubefilter.errors import UbefilterError
from ubefilter.history.faults import Forbidden, Unavailable
from ubefilter.history.wording import main_trait, why
from ubefilter.model import advice
from ubefilter.policy.headers import OUTGOING
from ubefilter.policy.log import log
from ubefilter.policy.verdict import display_score

MAX_REQUEST_BYTES = 64 * 1024

_MENU = (
    ("overview", "overview.show"),
    ("history", "messages.search"),
    ("strictness", "strictness.show"),
    ("senders", "settings.senders"),
    ("digest", "settings.digest"),
    ("models", "models.show"),
    ("changes", "settings.log"),
)
_FIELDS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_PROBLEMS = {
    403: ("This is not open to you", "Your sign-in does not cover this page."),
    404: ("There is no such page", "Check the address, or start again from the first page."),
    405: ("That does not work here", "Use the buttons on the pages."),
    413: ("That is too long", f"A form can hold {MAX_REQUEST_BYTES // 1024} KiB."),
    500: ("Something went wrong", "Mail is not affected. The console's log has the details."),
}


def create_app(config: Config, mover: Mover | None = None) -> Flask:
    app, site = Flask(__name__), Site(config, mover)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.extensions["site"] = site
    templates = app.jinja_env
    templates.undefined = StrictUndefined
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.globals.update(
        words=wording, why=why, main_trait=main_trait, advice=advice, outgoing=OUTGOING, menu=_MENU
    )
    templates.filters.update(number="{:,.0f}".format, score=display_score)
    for module in (signing_in, overview, messages, strictness, settings, models):
        app.register_blueprint(module.pages)
    app.before_request(lambda: _admit(site))
    app.after_request(_protect)
    # A connection that is kept could hang with its server.
    app.teardown_request(lambda _: site.database.close())
    app.context_processor(lambda: {"visit": g.get("visit")})
    app.register_error_handler(HTTPException, _http_problem)
    app.register_error_handler(UbefilterError, _own_problem)
    app.register_error_handler(OSError, _own_problem)
    return app


def _admit(site: Site) -> ResponseReturnValue | None:
    if not _is_our_host(site.config, request.host):
        text = "The console does not answer to this name. Set url under [console] to it.\n"
        return text, 400, {"Content-Type": "text/plain"}
    if request.endpoint == "static":
        return None
    visit = g.visit = Visit(site, request.cookies.get(signing_in.cookie_name(site.config), ""))
    if request.endpoint is None:
        return None
    # Opening a link twice is no sign of a person.
    if "token" not in request.args or request.endpoint != "signing_in.form":
        visit.settle_link()
    if not visit.may_open(request.endpoint):
        if visit.found is None:
            return go_to("signing_in.form")
        abort(403)
    if request.method not in ("GET", "HEAD", "OPTIONS") and not _is_from_our_page(visit):
        text = "Nothing was changed. Go back, reload the page, and try again."
        return _problem("That form is out of date", text, 403)
    return None


def _is_our_host(config: Config, field: str) -> bool:
    """Under any other name, a stranger's page could reach us by rebinding it in the DNS."""
    try:
        host = urlsplit(f"//{field}").hostname or ""
    except ValueError:
        return False
    listen = parse_address(config.console.listen)
    assert isinstance(listen, InetAddress)
    names = ("localhost", listen.host.lower(), socket.gethostname().lower())
    if host in (*names, urlsplit(config.console.url or "").hostname):
        return True
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _is_from_our_page(visit: Visit) -> bool:
    if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        return False
    expected, given = signing_in.csrf_token(visit), request.form.get("csrf", "")
    return bool(expected) and hmac.compare_digest(expected.encode(), given.encode())


def _protect(response: Response) -> Response:
    for name, value in _FIELDS.items():
        response.headers.setdefault(name, value)
    return response


def _http_problem(error: HTTPException) -> ResponseReturnValue:
    status = error.code or 500
    return _problem(*_PROBLEMS.get(status, (error.name, "")), status)


def _own_problem(error: Exception) -> ResponseReturnValue:
    if isinstance(error, Forbidden):
        return _problem(*_PROBLEMS[403], 403)
    if "visit" not in g:
        log(f"console: {error}")
        return _problem(*_PROBLEMS[500], 500)
    status = 503 if isinstance(error, Unavailable | OSError) else 400
    return _problem("This page cannot be shown", g.visit.explained(error), status)


def _problem(title: str, text: str, status: int) -> ResponseReturnValue:
    return render_template("problem.html", title=title, text=text), status
