"""A state directory that d8b0755 wrote opens whole."""

import json
import sqlite3
from contextlib import closing

import pytest

from harness.mail import ham, spam
from harness.released import released_host
from harness.retraining import Site
from ubefilter.mailboxes.identity import identity
from ubefilter.message.mime import Message
from ubefilter.policy.personal import Personal
from ubefilter.retraining.site_mail import open_mail
from ubefilter.senders.sender import NOT_LOOKED_UP
from ubefilter.senders.sent_mail import SentMail
from ubefilter.state.keyed_tables import LiveTable
from ubefilter.state.people import People


@pytest.fixture
def site(tmp_path):
    return Site(released_host(tmp_path).parent)


def follows(site, probe, *recipients):
    message = Message((site.folder / f"probes/{probe}.eml").read_bytes())
    opinions = Personal(site.config).opinions
    return [opinions(message, NOT_LOOKED_UP, [each]) == {True} for each in recipients]


def test_its_model_and_tables_serve_before_any_run(site):
    model = site.model
    for name, score in json.loads((site.folder / "scores.json").read_text()).items():
        document = model.read((site.folder / f"probes/{name}.eml").read_bytes())
        assert model.score(document, model.choose().tag) == pytest.approx(score, abs=1e-3)
    assert follows(site, "club", "anna@alpha.example", "anna@beta.example") == [True, False]
    table = LiveTable(site.config.state_dir, "senders").current()
    assert SentMail(table, People, ["anna@alpha.example"], False).was_written_to(
        "supplier@parts.example"
    )


def test_its_store_keeps_every_correction_and_message_and_takes_in_what_was_waiting(site):
    before = json.loads((site.folder / "listed.json").read_text())
    after = json.loads(site.command("corrections", "--json")[1])
    assert after["corrections"][:5] == before["corrections"]
    assert sorted((each["user"], each["id"]) for each in after["corrections"][5:]) == [
        ("bob@alpha.example", identity(spam(101)).hex()[:12]),
        ("carl", identity(ham(101)).hex()[:12]),
    ]
    for old, new in zip(before["users"], after["users"], strict=True):
        assert [new[key] for key in ("user", "messages", "kept_spam", "sent")] == [
            old[key] for key in ("user", "messages", "kept_spam", "sent")
        ]


def test_after_a_quick_run_each_login_means_one_mailbox_and_aliases_are_known(site):
    models = site.versions.ids()
    assert site.retrain("--quick")["promoted"] and site.versions.ids()[1:] == models
    assert follows(site, "choir", "carl@alpha.example", "carl@beta.example") == [True, False]
    assert follows(site, "museum", "dora@beta.example", "dora@alpha.example") == [True, False]
    people = Personal(site.config).people.current()
    assert people.reached_by("info@alpha.example") == ("bob@alpha.example",)
    with open_mail(site.config) as mail:
        labelled = {each.identity for each in mail.choose()}
    assert {identity(make(n)) for n in range(60) for make in (ham, spam)} <= labelled
    assert identity(ham(60)) not in labelled, "nobody has read it"


def test_users_whose_names_it_got_wrong_are_known_by_their_mailboxes(site):
    with closing(sqlite3.connect(site.folder / "state/corrections.sqlite")) as store, store:
        # As it did with a domain in capitals or with a long ending, and with a plus address.
        store.execute("UPDATE folders SET owner = 'anna' WHERE owner LIKE 'anna@%'")
        store.execute("UPDATE corrections SET user = replace(user, 'anna@', 'anna+x@')")
    users = json.loads(site.command("corrections", "--json")[1])["users"]
    assert "anna" not in {each["user"] for each in users}
    site.retrain("--quick")
    assert follows(site, "club", "anna@alpha.example", "anna@beta.example") == [True, False]


def test_a_full_run_replaces_its_model(site):
    old = site.model
    assert site.retrain()["promoted"] and site.model.schema is not old.schema
