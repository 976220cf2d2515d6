import pytest

from tests.support.mail import ham, spam
from tests.support.mailboxes import maildir, put
from tests.support.retraining import SIZE, Site, stamped
from ubefilter.retraining.site_mail import SiteMail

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
