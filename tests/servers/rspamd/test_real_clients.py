"""rspamc, and OpenSMTPD with its filter."""

import json

import pytest

from harness.cli import ubefilter
from harness.mail import ham, spam
from harness.opensmtpd import OpenSmtpd, filter_as_logged_in
from harness.private_server import wait_until
from harness.sink import Sink
from harness.smtp import crlf, send
from ubefilter.message.headers import field_values
from ubefilter.policy.headers import recorded_verdict


@pytest.mark.parametrize("options", [(), ("--compressed",)])
def test_rspamc_shows_the_verdict(rspamd, options):
    status, text = rspamd.rspamc(*options, stdin=spam(1))
    assert status == 0
    assert all(part in text for part in ("Spam: true", "/ 5.00", "Symbol: HAS_ID (0.50)"))
    assert "Action: no action" in rspamd.rspamc(*options, stdin=ham(1))[1]
    assert "Action: reject" in rspamd.rspamc(*options, "-i", "192.0.2.66", stdin=ham(1))[1]


def test_rspamc_teaches_with_the_password_in_a_users_name(rspamd):
    assert "password" in rspamd.rspamc("-P", "guess", "learn_spam", stdin=ham(8))[1]
    lesson = ("-P", "open sesame", "-d", "Bob@example.org", "learn_spam")
    assert "success = true" in rspamd.rspamc(*lesson, stdin=ham(7))[1]
    assert "already learned as spam" in rspamd.rspamc(*lesson, stdin=ham(7))[1]
    delivered = b"X-Original-To: info@example.org\nDelivered-To: cy@example.org\n"
    rspamd.rspamc("-P", "open sesame", "learn_ham", stdin=delivered + spam(7))
    listed = json.loads(ubefilter("corrections", "--json", "--config", rspamd.config).stdout)
    found = {each["user"]: each["label"] for each in listed["corrections"]}
    assert found == {"bob@example.org": "spam", "cy@example.org": "ham"}


@pytest.fixture(scope="module")
def smtpd(rspamd):
    with Sink() as sink, OpenSmtpd(sink.port, rspamd.port) as server:
        server.sink = sink
        yield server


def relayed(smtpd, submit):
    before = len(smtpd.sink.deliveries)
    assert submit().startswith("250")
    return smtpd.sink.wait_for(before + 1)[-1].data


def test_opensmtpd_delivers_one_true_verdict_and_no_forged_one(smtpd):
    forged = b"x-spam-flag: NO\nX-Spam-Status: No,\n score=-9\n"
    folded = spam(1).replace(b"Subject: ", b"Subject: first\n second ")
    tagged = relayed(smtpd, lambda: send(smtpd.port, forged + folded))
    assert recorded_verdict(tagged).is_spam
    assert field_values(tagged, b"x-spam-flag") + field_values(tagged, b"x-spam") == [
        " YES",
        " yes",
    ]
    assert len(field_values(tagged, b"x-spam-status")) == 1
    assert field_values(tagged, b"subject") == [" [SPAM]" + field_values(folded, b"subject")[0]]
    good = relayed(smtpd, lambda: send(smtpd.port, forged + ham(1)))
    assert not recorded_verdict(good).is_spam
    assert good.endswith(crlf(ham(1)))


def test_opensmtpd_refuses_a_denied_sender_and_defers_an_oversized_message(smtpd):
    assert send(smtpd.port, ham(1), "denied@example.net") == "550 Message rejected as spam"
    reply = send(smtpd.port, ham(1) + b"a line of text\n" * 70_000)
    assert reply.startswith("451 Spam filter: the message is larger")


def test_opensmtpds_filter_leaves_a_logins_mail_unchanged_until_it_is_stopped(rspamd):
    *passed, (_, stopped) = (filter_as_logged_in(rspamd.port, "anna", spam(1)) for _ in range(3))
    assert passed == [(spam(1).decode().splitlines(), "proceed")] * 2
    assert stopped.startswith("reject|451 This account is stopped")
    # Other tests share the daemon, and may have had logins stopped too.
    notices = rspamd.notices.deliveries
    wait_until(lambda: any(b"outbound release anna" in each.data for each in notices), "the notice")
