"""A host with two domains, whose users each speak for themselves. The mail is model-written."""

import io
import json
import shutil
import sqlite3
import zipfile
import zlib
from contextlib import closing

import pytest

from harness.mail import campaign, ham, spam
from harness.mailboxes import put
from harness.retraining import Site
from harness.store import Spool, delivered
from ubefilter.mailboxes.identity import identity
from ubefilter.message.mime import Message
from ubefilter.policy.personal import Personal
from ubefilter.retraining.run import Retraining
from ubefilter.retraining.site_mail import open_mail
from ubefilter.senders.kinds import Standing
from ubefilter.senders.sender import Sender
from ubefilter.state.keyed_tables import LiveTable
from ubefilter.state.people import LivePeople
from ubefilter.state.store import contents
from ubefilter.state.store.change import Label
from ubefilter.state.store.store import record

ANNA, BOB, DORA = "anna@alpha.example", "bob@alpha.example", "dora@beta.example"
UNSUBSCRIBE = b"List-Unsubscribe: <https://symposia.example/leave>\n"
SIGNED = b"DKIM-Signature: v=1; d=symposia.example; s=a\n"
POST = b"List-Post: <mailto:secretary@symposia.example>\n"


class Host(Site):
    def __init__(self, folder):
        super().__init__(folder)
        self.spool = Spool(folder)
        self.recipe('families = ["ngram"]\n[validation]\nfolds = 2\n')
        self.spool.configure('recipe = "recipe.toml"\n')

    def score(self, raw):
        model = self.model
        return model.score(model.read(raw), model.choose().tag)

    def say(self, user, label, messages):
        record(self.config, Label(label), messages, user)
        assert self.retrain("--quick")["status"] == 0


@pytest.fixture
def host(made_once, tmp_path):
    def make(path):
        host = Host(path)
        for number in range(90):
            user = (ANNA, BOB, DORA)[number % 3]
            for raw, folder in ((ham(number), ""), (spam(number), ".Junk")):
                host.spool.put(f"Delivered-To: {user}\n".encode() + raw, folder, user, day=number)
        assert host.retrain()["promoted"]

    shutil.copytree(made_once("retrained-host", make), tmp_path / "host", symlinks=True)
    return Host(tmp_path / "host")


def test_a_scam_that_nobody_opens_is_not_learnt_as_good_mail(host):
    before = host.score(spam(500))
    for number, user in enumerate((ANNA, BOB, DORA)):
        put(host.spool.box(user) / "new/1.a.mx", b"Cc: %d\n" % number + spam(500))
    host.retrain("--quick")
    assert host.score(spam(500)) == before >= 5


def test_one_users_rescues_lower_nobody_elses_protection_until_another_agrees(host):
    before = [host.score(spam(n)) for n in range(500, 520)]
    host.say(ANNA, "ham", map(spam, range(500, 520)))
    assert [host.score(spam(n)) for n in range(500, 520)] == before
    host.say(DORA, "ham", [b"Cc: dora\n" + spam(500)])
    assert host.score(spam(500)) < 5


@pytest.mark.parametrize(("copies", "follows"), [(0, True), (3, False)])
def test_junking_a_text_that_the_site_often_gets_reaches_only_its_sender(tmp_path, copies, follows):
    host = Host(tmp_path)

    def notice(shop):
        head = b"From: orders@shop%d.example\nSubject: Order %d\n\n" % (shop, shop)
        return head + ham(700).partition(b"\n\n")[2]

    def is_tagged(raw):
        opinions = Personal(host.config).opinions(Message(raw), Sender(Standing.UNKNOWN), [ANNA])
        return opinions == {True}

    for shop in range(copies):
        host.spool.put(notice(shop), "", DORA, day=shop)
    host.say(ANNA, "spam", [notice(8)])
    host.retrain("--quick")
    assert is_tagged(notice(8))
    assert is_tagged(notice(9)) is follows


def test_two_users_agree_on_a_newsletter_whose_issues_come_from_new_addresses(host):
    def issue(number):
        footer = b"You get the Bargain Hunter's Gazette because you signed up at our market stall. "
        footer += b"To read it on paper, or to stop it, write to the editor at Wharf Lane.\n"
        return spam(number).replace(b"From: ", b"From: %d." % number) + footer

    host.say(BOB, "ham", [spam(500)])
    host.say(ANNA, "ham", [issue(600)])
    assert host.score(issue(600)) >= 5
    host.say(DORA, "ham", [issue(601)])
    assert max(host.score(issue(600)), host.score(issue(601))) < 5
    assert host.score(spam(500)) >= 5


@pytest.mark.parametrize("teacher", [ANNA, "", "a move"])
@pytest.mark.parametrize("rescued", [campaign(1), campaign(2)], ids=["the same", "a sibling"])
def test_one_users_rescue_does_not_undo_what_another_taught(tmp_path, teacher, rescued):
    def taught():
        found = spool.records()[identity(campaign(1))]
        return found.is_spam and not found.is_personal

    spool = Spool(tmp_path)
    if teacher == "a move":
        spool.put(delivered(campaign(1)), ".Junk", ANNA)
    else:
        record(spool.config, Label.SPAM, [campaign(1)], teacher)
    record(spool.config, Label.HAM, [rescued], DORA)
    assert taught()
    record(spool.config, Label.HAM, [campaign(1)], BOB)
    assert not taught()


@pytest.mark.parametrize(
    ("head", "standing", "is_personal"),
    [
        (UNSUBSCRIBE, "stranger", True),
        (b"", "correspondent", True),
        (UNSUBSCRIBE + SIGNED, None, True),
        (POST, None, True),
        (UNSUBSCRIBE + SIGNED, "unverified", False),
        (b"", "stranger", False),
    ],
)
def test_the_first_victim_of_a_wave_speaks_for_all_but_not_of_a_verified_mailing(
    tmp_path, head, standing, is_personal
):
    spool = Spool(tmp_path)
    spool.put(delivered(head + campaign(1), standing=standing), ".Junk")
    assert spool.records()[identity(campaign(1))].is_personal is is_personal


def test_the_bound_on_false_positives_allows_for_what_one_user_rescued(host):
    record(host.config, Label.HAM, map(spam, range(500, 520)), ANNA)
    assert host.retrain()["promoted"] and host.score(spam(500)) >= 5
    assert host.model.choose().tag.estimate.fp_rate_upper > 20 / 110


def test_a_newsletter_stays_one_users_dislike_until_a_second_agrees(host):
    issues = [delivered(UNSUBSCRIBE + campaign(n), standing="stranger") for n in range(5)]
    before = host.score(issues[4])
    for raw in issues[:3]:
        host.spool.put(raw, ".Junk", ANNA, day=95)
    host.say(ANNA, "spam", issues[:3])
    sender = ("from", "secretary@symposia.example")
    senders = LiveTable(host.config.state_dir, "senders")
    assert host.score(issues[4]) == before < 5 and senders.current().get(*sender) is None
    host.spool.put(issues[3], ".Junk", BOB, day=95)
    host.retrain("--quick")
    assert host.score(issues[4]) >= 5 and senders.current().get(*sender) == 1


def test_on_a_site_with_one_user_that_user_speaks_for_the_site(tmp_path):
    spool = Spool(tmp_path)
    shutil.rmtree(spool.box("bob").parent)
    spool.put(delivered(UNSUBSCRIBE + campaign(1), standing="stranger"), ".Junk")
    record(spool.config, Label.HAM, [spam(1)], "alice")
    assert [each.is_personal for each in spool.records().values()] == [False, False]


def test_a_user_who_junks_much_good_mail_neither_teaches_that_nor_stops_the_others(host):
    def from_a_stranger(number):
        return ham(number).replace(b"From: ", b"From: %d" % number)

    host.say(ANNA, "spam", map(from_a_stranger, range(500, 540)))
    host.say(DORA, "spam", [campaign(1)])
    assert host.score(campaign(2)) >= 5 > max(host.score(ham(n)) for n in range(500, 520))


def test_a_careless_users_slip_does_not_second_anothers_rescue(host):
    host.say(ANNA, "spam", [ham(n).replace(b"From: ", b"From: %d" % n) for n in range(500, 540)])
    for number, user in enumerate((ANNA, DORA)):
        host.say(user, "ham", [spam(500).replace(b"From: ", b"From: %d" % number)])
    assert host.score(spam(500)) >= 5


def test_nobody_pushes_anothers_corrections_out_of_the_store_or_the_sample(tmp_path):
    spool = Spool(tmp_path)
    spool.configure("[corrections]\nmax_messages = 10\n")
    record(spool.config, Label.SPAM, [spam(0)])
    record(spool.config, Label.SPAM, [spam(1)], DORA)
    record(spool.config, Label.SPAM, map(spam, range(2, 30)), ANNA)
    with open_mail(spool.config) as mail:
        assert [each.owner for each in mail.corrections(99)] == [ANNA] * 8 + [DORA, ""]
        assert [each.owner for each in mail.corrections(4)] == [ANNA] * 2 + [DORA, ""]


def test_each_message_names_its_domain_so_that_a_report_can_keep_customers_apart(host):
    with open_mail(host.config) as mail:
        mail.refresh()
        domains = {each.domain for each in mail.messages(mail.choose())}
    assert domains == {"alpha.example", "beta.example"}


def test_erasing_what_is_not_held_touches_nothing(host):
    record(host.config, Label.SPAM, [campaign(1)])
    host.retrain("--quick")
    before = host.versions.ids(), host.command("corrections", "--json")
    assert "Nothing is held" in host.command("corrections", "erase", "--user", "gamma.example")[1]
    assert (host.versions.ids(), host.command("corrections", "--json")) == before


def test_a_site_that_is_left_with_too_little_mail_goes_on_from_the_starter(host):
    assert host.command("corrections", "erase", "--user", "alpha.example")[0] == 0
    assert host.model.is_starter and host.score(spam(500)) >= 5 > host.score(ham(500))
    assert b"alpha.example" not in everything_in(host.config.state_dir)


def test_an_erasure_that_broke_off_is_finished_by_the_next(host, monkeypatch):
    old = host.model.id
    with monkeypatch.context() as patch:
        patch.setattr(Retraining, "relearn", lambda *_: (host.folder / "missing").read_text())
        assert host.command("corrections", "erase", "--user", "alpha.example")[0] != 0
    assert host.command("corrections", "erase", "--user", "alpha.example")[0] == 0
    assert old not in host.versions.ids()


def test_a_domains_folder_in_the_spool_is_no_user(tmp_path):
    put(tmp_path / "srv/mail/alpha.example/anna/cur/1.a.mx:2,S", ham(1))
    site = Site(tmp_path)
    (tmp_path / "ubefilter.toml").write_text('state_dir = "state"\n[training]\nham = ["srv/mail"]')
    with open_mail(site.config) as mail:
        mail.refresh()
    assert LivePeople(site.config).current().mailboxes == (ANNA,)


def everything_in(state_dir):
    found = []
    for content in (path.read_bytes() for path in state_dir.rglob("*") if path.is_file()):
        found.append(content)
        if content.startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            found += map(archive.read, archive.namelist())
    with closing(sqlite3.connect(state_dir / "corrections.sqlite")) as store:
        found += [zlib.decompress(each) for (each,) in store.execute("SELECT packed FROM texts")]
    return b"".join(found).lower()


@pytest.mark.parametrize("whom", [DORA, "@beta.example"])
def test_after_an_erasure_no_file_names_the_person_and_the_others_lose_nothing(host, whom):
    to_both = f'Cc: "Dora Quillfeather" <{DORA}>\n'.encode()
    for user in (DORA, ANNA):
        trace = f"Delivered-To: {user}\nX-Original-To: desk.{user}\n".encode()
        host.spool.put(trace + to_both + spam(500), ".Junk", user)
    for user in ("", BOB, DORA):
        record(host.config, Label.SPAM, [to_both + campaign(len(user))], user)
    host.retrain("--quick")
    host.versions.report_path(host.model.id).write_text(f"A subject of {DORA}")
    assert b"quillfeather" in everything_in(host.config.state_dir)

    status, text, _ = host.command("corrections", "erase", "--user", whom)
    assert status == 0 and "trained again" in text
    left = everything_in(host.config.state_dir)
    assert not [word for word in (b"dora@", b"/dora", b"quillfeather", b"beta.ex") if word in left]
    listed = json.loads(host.command("corrections", "--json")[1])
    assert [each["user"] for each in listed["corrections"]] == [None, BOB]
    assert host.versions.ids() == [host.model.id] and host.score(campaign(99)) >= 5


def test_the_model_that_is_trained_after_an_erasure_learns_no_name_from_others_mail(
    host, monkeypatch
):
    host.spool.put(spam(500).replace(b"Subject: ", f"Subject: {DORA} ".encode()), ".Junk", ANNA)
    host.retrain("--quick")
    parsed, parse = [], contents._parse
    monkeypatch.setattr(
        contents, "_parse", lambda batch, *rest: parsed.extend(batch) or parse(batch, *rest)
    )
    assert host.command("corrections", "erase", "--user", DORA)[0] == 0
    texts = dict(parsed)
    assert any(b"Subject: erased@" in each for each in texts.values())
    assert not any(b"dora" in each for each in texts.values())
