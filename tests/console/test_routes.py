"""Every route, as every role, with hostile text in every field."""

import re
import time
from contextlib import closing

import pytest

from harness.console import ANNA, BEN, CARA, GRANTS, Console, Page, text
from harness.models import tiny_model
from ubefilter.console.links import Grant, Role
from ubefilter.history.changes import changes, log_change
from ubefilter.history.preferences import Preferences
from ubefilter.history.scope import SITE, Scope
from ubefilter.outbound.database import connect, database_path
from ubefilter.state.last_run import note_run
from ubefilter.state.versions import ModelVersions

HOSTILE = "\"'></title></textarea><evil onevil=x>{{7*191}}`<evil>`%s;--"
TYPED = (HOSTILE, f"{HOSTILE}@a.example", "\0\r\nX: \u202e%_\\", "9" * 400, "nan")
FIELDS = "from to subject action reason days before owner step note token"
FIELDS += " login password sender ratio digest active own"
TEXTS = "author from_field sender subject message_id client queue_id model classifier standing"
TEXTS += " entry note withheld error login"
SECRET = "belongs-to-b"

MEMBERS = {"site", "domain", "user"}
EVERYONE = {*MEMBERS, "reader"}
ADMITTED = {
    "signing_in.form": {*EVERYONE, None},
    "signing_in.by_password": {*EVERYONE, None},
    "signing_in.out": EVERYONE,
    "overview.show": EVERYONE,
    "overview.release_login": {"site", "domain"},
    **dict.fromkeys(("messages.search", "messages.show", "messages.copies"), EVERYONE),
    **dict.fromkeys(("messages.not_spam", "settings.digest", "settings.choose_digest"), EVERYONE),
    **{f"messages.{x}": MEMBERS for x in ("spam", "list_sender", "preview", "pull_back")},
    **{f"settings.{x}": MEMBERS for x in ("senders", "list_sender", "log")},
    **{f"strictness.{x}": MEMBERS for x in ("show", "save")},
    **{f"models.{x}": {"site"} for x in ("show", "report", "rollback", "activate")},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Console(tmp_path_factory.mktemp("site"))
    pieces = ((HOSTILE, 1.0), (HOSTILE, -2.0))
    fields = dict.fromkeys(TEXTS.split(), HOSTILE) | {"parts": pieces, "words": pieces}
    site.own = site.receive(ANNA, f"{HOSTILE}@a.example", CARA, rules=(HOSTILE,), **fields)
    site.other = site.receive(CARA, action="tag", subject=SECRET, author=f"{SECRET}@far.example")
    Preferences(site.database, SITE).block(CARA, f"{SECRET}.example")
    Preferences(site.database, SITE).set_digest(CARA, True)
    log_change(site.database, Scope(HOSTILE), ANNA, f"marked {site.own.id} as spam {HOSTILE}")
    note_run(site.config, "full", "error", HOSTILE, needs_admin=True)
    versions = ModelVersions(site.config)
    site.model = versions.store(tiny_model(1), HOSTILE, report=b"<p>The report</p>")
    with closing(connect(database_path(site.config.state_dir))) as outbound:
        for login in (f"{HOSTILE}@a.example", f"{SECRET}@b.example"):
            stop = (login, time.time(), HOSTILE)
            outbound.execute("INSERT INTO stops VALUES (?, ?, 'spam', ?, 1, 1, NULL)", stop)
    with closing(site.database):
        yield site


def visitor_of(site, role):
    return site.visitor(
        Grant(Role.READER, ANNA, messages=(site.own.id,)) if role == "reader" else role
    )


def routes(site, method, row=None):
    """Each one's name and path."""
    for rule in site.app.url_map.iter_rules():
        if method in rule.methods and rule.endpoint != "static":
            id = site.model if "models" in rule.endpoint else (row or site.own).id
            path = rule.rule.replace("<id>", id)
            verbs = re.search(r"<any\((.*)\):verb>", path)
            for verb in re.findall(r"[\w-]+", verbs[1]) if verbs else [""]:
                yield rule.endpoint, re.sub("<.*>", verb, path)


def state(site):
    logged = changes(site.database, SITE, 1000)
    files = [x for x in site.config.state_dir.rglob("*") if x.is_file() and "sqlite-" not in x.name]
    files = [x for x in files if x.parent.name != "used"]  # the marks of sign-in links
    contents = {x: x.read_bytes() for x in files if x.suffix != ".sqlite" or "corr" in x.name}
    return logged, site.folders(site.own), site.folders(site.other), contents


def assert_harmless(response, role):
    page = Page(response.text)
    assert response.status_code < 500, page.text
    assert not page.names & {"evil", "onevil", "style"}
    assert "1337" not in page.text.split()
    assert all(re.match(r"/(?!/)|#", link) for link in page.links)
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert all(re.match(r"/(?!/)", each.location) for each in response.history)
    assert role == "site" or not re.search(f"{SECRET}|cara@", response.text)


@pytest.mark.parametrize("role", [*sorted(EVERYONE), None])
def test_a_get_changes_nothing_and_shows_only_the_roles_own_as_text(site, role):
    visitor, before = visitor_of(site, role), state(site)
    for name, path in routes(site, "GET"):
        assert_harmless(response := visitor.get(path), role)
        if role in ADMITTED[name]:
            assert response.status_code == 200, path
        else:
            assert response.status_code == 403 or response.request.path == "/sign-in", path
    assert state(site) == before
    if role:
        assert text(visitor.get(f"/history/{site.own.id}")).count(HOSTILE) >= 5


@pytest.mark.parametrize("role", sorted(EVERYONE))
def test_a_post_without_the_sessions_own_token_changes_nothing(site, role):
    visitor, before = visitor_of(site, role), state(site)
    fields = {"owner": ANNA, "sender": "x.example", "ratio": 5, "digest": "on"}
    token, anothers = visitor.csrf(), site.visitor("user").csrf()
    for name, path in routes(site, "POST"):
        tries = [("", "same-origin"), (anothers, "none"), ("é", "none"), (token, "same-site")]
        for csrf, source in tries + [(token, "same-origin")] * (role not in ADMITTED[name]):
            data, headers = fields | {"csrf": csrf}, {"Sec-Fetch-Site": source}
            assert visitor.client.post(path, data=data, headers=headers).status_code == 403, path
    assert state(site) == before


def test_a_stranger_who_posts_is_sent_to_sign_in(site):
    before = state(site)
    for _, path in routes(site, "POST"):
        assert site.visitor().post(path, owner=ANNA, digest="on").request.path == "/sign-in"
    assert state(site) == before


@pytest.mark.parametrize("role", ["domain", "user", "reader"])
def test_another_customers_mail_and_settings_cannot_be_reached(site, role):
    visitor, before = visitor_of(site, role), state(site)
    owners = [CARA, "b.example", *[BEN, "a.example"] * (role != "domain")]
    fields = {"sender": "x.example", "ratio": 5, "digest": "off", "login": f"{SECRET}@b.example"}
    for method, ask in (("GET", visitor.get), ("POST", visitor.post)):
        for name, path in routes(site, method, site.other):
            if site.other.id in path:
                assert_harmless(response := ask(path), role)
                assert response.status_code in (403, 404), path
            elif re.match("strictness|settings.(?!log)|overview.release", name):
                assert {ask(path, owner=x, **fields).status_code for x in owners} == {403}, path
    if role != "reader":
        assert visitor.post(f"/history/{site.own.id}/block", owner=CARA).status_code == 403
    assert "No message matches" in text(visitor.get("/history", to=CARA))
    assert state(site) == before


@pytest.mark.parametrize("role", sorted(EVERYONE))
def test_whatever_is_typed_stays_text_and_gets_an_answer(site, role):
    visitor = visitor_of(site, role)
    for typed in TYPED:
        fields = dict.fromkeys(FIELDS.split(), typed)
        # A bad owner is refused first, so the other fields are tried without it too.
        for given in (fields, fields | {"owner": ANNA, "before": "", "from": "", "to": ""}):
            for method, ask in (("GET", visitor.get), ("POST", visitor.post)):
                for name, path in routes(site, method):
                    is_plain = not re.search("[0-9a-f]{12}|sign-out", path)
                    if (
                        role in ADMITTED[name]
                        and is_plain
                        and (given is fields or typed == HOSTILE)
                    ):
                        assert_harmless(ask(path, **given), role)
    for name, path in routes(site, "POST"):
        if role in ADMITTED[name] and site.own.id in path:
            assert_harmless(visitor.post(path), role)
    for path in (f"/history/{HOSTILE}", "/history/%00", "/models/..%2Fsecret/report", "/x"):
        assert_harmless(response := visitor.get(path), role)
        assert response.status_code in (403, 404)


def test_the_report_is_sandboxed(site):
    response = site.visitor("site").get(f"/models/{site.model}/report")
    assert response.text == "<p>The report</p>"
    assert response.headers["Content-Security-Policy"].endswith("; sandbox")


def test_the_table_above_covers_every_route_and_role(site):
    assert {*ADMITTED, "static"} == set(site.app.view_functions)
    assert set(Role) == EVERYONE > set(GRANTS)
