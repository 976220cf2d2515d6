import time

import pytest

from tests.support.mail import ham, spam
from tests.support.mailboxes import maildir, put
from tests.support.memory import Spool
from tests.support.retraining import SIZE, Site, campaign, stamped
from ubefilter.features.document import Document
from ubefilter.features.formats import SCHEMAS
from ubefilter.features.settings import FeatureSettings
from ubefilter.mailboxes.identity import identity
from ubefilter.message.mail import Mail
from ubefilter.retraining.site_mail import SiteMail, open_mail
from ubefilter.senders.history import History
from ubefilter.state.keyed_tables import LiveTable
from ubefilter.state.memory.change import Change, Label
from ubefilter.state.memory.drop import hand_in
from ubefilter.state.memory.records import Origin
from ubefilter.state.memory.store import record

OTHER_FILTER = b"X-Spam-Status: Yes, score=9.1 required=5.0 tests=BAYES_99 version=4.0.1\n"


@pytest.fixture
def mailbox(tmp_path):
    site = Site(tmp_path)
    maildir(tmp_path / "Maildir", [])
    maildir(tmp_path / "Maildir/.Junk", [])
    site.configure("Maildir", "Maildir/.Junk")
    return site


def learnt(site):
    return [message.is_spam for message in SiteMail(site.config)]


@pytest.mark.parametrize(
    ("file", "raw", "labels"),
    [
        (".Junk/new/1.a.mx", stamped(spam(1), "Yes"), []),
        (".Junk/cur/1.a.mx:2,S", stamped(spam(1), "Yes"), []),
        (".Junk/cur/1.a.mx:2,S", stamped(spam(1), "Yes").replace(b"\n", b"\r\n"), []),
        (".Junk/cur/1.a.mx:2,", stamped(spam(1), "No"), [True]),
        (".Junk/new/1.a.mx", OTHER_FILTER + spam(1), [True]),
        ("new/1.a.mx,S=400", stamped(ham(1), "No"), []),
        ("cur/1.a.mx,S=400:2,F", stamped(ham(1), "No"), []),
        ("new/1.a.mx", stamped(ham(1), "Yes"), []),
        ("cur/1.a.mx,S=400:2,FS", stamped(ham(1), "No"), [False]),
        ("new/1.a.mx", ham(1), [False]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mail_that_only_our_own_verdict_labels_is_not_learnt(mailbox, file, raw, labels):
    put(mailbox.folder / "Maildir" / file, raw)
    assert learnt(mailbox) == labels


@pytest.mark.parametrize(
    ("field", "is_reply"),
    [
        (b"References: <a@example.org>", True),
        (b"Subject: =?utf-8?B?UmU6IGx1bmNo?=", True),
        (b"Subject: Reward: claim it", False),
    ],
)
def test_a_reply_is_known_by_its_references_or_its_subject(mailbox, field, is_reply):
    put(mailbox.folder / "Maildir/new/1.a.mx", field + b"\n\nText.\n")
    list(mail := SiteMail(mailbox.config))
    assert [item.is_reply for item in mail.items] == [is_reply]


def test_a_correction_or_trust_flagged_confirms_what_we_flagged(mailbox):
    for number in (1, 2):
        put(mailbox.folder / f"Maildir/.Junk/new/{number}.a.mx", stamped(spam(number), "Yes"))
    mailbox.learn("spam", [spam(1)])
    assert learnt(mailbox) == [True]
    mailbox.configure("Maildir", "Maildir/.Junk", "[retraining]\ntrust_flagged = true\n")
    assert learnt(mailbox) == [True, True]


def test_spam_that_we_flagged_tests_models_and_counts_in_the_spam_rate(site):
    later = range(SIZE, 2 * SIZE)
    site.add(map(ham, later), [stamped(spam(number), "Yes") for number in later])
    result = site.retrain()
    assert "left out, flagged by ubefilter itself: 100" in result["stderr"]
    assert result["comparisons"][0]["spam"] == 50
    assert (site.model.provenance.spam, site.model.choose().spam_rate) == (SIZE, 0.5)


def test_a_junk_folder_of_our_own_verdicts_is_an_error_that_says_what_to_do(tmp_path):
    site = Site(tmp_path).create(bad=lambda number: stamped(spam(number), "Yes"))
    status, _, stderr = site.command("retrain")
    assert status == 1
    assert "100 more have only ubefilter's own verdict" in stderr and "learn --spam" in stderr


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path)


def test_a_dry_run_sees_all_the_mail_and_changes_nothing(spool):
    def dry_run():
        with open_mail(spool.config, dry_run=True) as mail:
            mail.refresh(full=True)
            return len(list(mail.vectors(mail.choose(), FeatureSettings())))

    spool.put(ham(1))
    assert dry_run() == 1
    assert not spool.config.state_dir.exists()
    spool.records()
    spool.put(spam(1), ".Junk")
    (folder := spool.config.state_dir / "incoming").mkdir()
    hand_in(folder, Change(Label.SPAM, spam(2), time.time(), "alice"))
    before = spool.state_bytes()
    assert dry_run() == 3
    assert spool.state_bytes() == before


def test_a_quick_run_can_ask_for_what_is_new_without_the_rest(spool):
    for day in range(5):
        spool.put(ham(day), day=day)
    with open_mail(spool.config) as mail:
        mail.refresh()
        mark = mail.mark()
        assert [each.identity for each in mail.newest(False, 2)] == [
            identity(ham(n)) for n in (4, 3)
        ]
        mail.refresh()
        assert (mail.mark(), mail.changed_since(mark), mail.has_pending()) == (mark, [], False)
        record(spool.config, Label.SPAM, [ham(0)])
        assert mail.has_pending() and not mail.retracted_since(mark)
        assert [each.identity for each in mail.changed_since(mark)] == [identity(ham(0))]
        record(spool.config, Label.FORGET, [ham(0)])
        assert mail.retracted_since(mark)


def test_the_mail_that_a_correction_imitates_is_found_by_sender_and_by_text(spool):
    imitated = campaign(1).replace(b"From: office@", b"From: depot@")
    same_sender = b"From: office@office.example\nSubject: Lunch\n\nAt one?\n"
    for raw in (imitated, same_sender, *map(spam, range(20))):
        spool.put(raw)
    record(spool.config, Label.SPAM, [campaign(2)])
    spool.subjects()
    with open_mail(spool.config) as mail:
        found = mail.resembling(mail.changed_since(0, [Origin.CORRECTION]), 10)
    assert {each.identity for each in found} == {identity(imitated), identity(same_sender)}


def test_mail_that_is_renamed_or_deleted_before_it_is_parsed_stops_nothing(spool):
    renamed, deleted = spool.put(ham(1), flags=""), spool.put(ham(2))
    with open_mail(spool.config) as mail:
        mail.refresh()
        renamed.rename(f"{renamed}S")
        deleted.unlink()
        rows = mail.rows(mail.choose(), FeatureSettings())
        assert [row.entry.identity for row in rows] == [identity(ham(1))]


def test_the_daemons_learn_of_sent_mail_even_after_it_is_deleted_or_the_secret_is_lost(spool):
    def is_correspondent():
        assert spool.records() == {}
        table = LiveTable(spool.config.state_dir, "senders").current()
        return History(table).was_written_to("user@example.org")

    assert not is_correspondent()
    sent = spool.put(ham(1), ".Sent")
    assert is_correspondent()
    (spool.config.state_dir / "secret").unlink()
    assert is_correspondent()
    sent.unlink()
    assert is_correspondent()


def test_each_schema_gets_the_vector_that_parsing_afresh_would_give(spool):
    spool.put(ham(1))
    settings, limits = FeatureSettings(), spool.config.limits
    with open_mail(spool.config) as mail:
        mail.refresh()
        for schema in [*SCHEMAS.values()] * 2:
            [(_, cached)] = mail.vectors(mail.choose(), settings, schema)
            assert (
                cached.encode() == Document(Mail(ham(1)), settings, limits, schema).vector.encode()
            )
