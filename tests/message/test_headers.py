import pytest

from tests.support.sendmail import Sendmail
from tests.support.sink import Sink
from tests.support.smtp import send
from ubefilter.config.limits import Limits
from ubefilter.message.headers import field_values, header_end, header_start, split_message
from ubefilter.message.mime import parse_message

HOP = (
    b"Received: from a.example (a.example [192.0.2.1])\n\tby mx.example.org (8.17.1/8.17.1)"
    b" with ESMTPS id 6BQ8gIPt000007\n\tfor <b@example.org>; Sat, 26 Dec 2026 08:42:18 GMT\n"
)
DATE = b"Date: Sat, 26 Dec 2026 08:42:18 GMT\n"
ID = b"Message-Id: <202612260842.6BQ8gIPt000007@mx.example.org>\n"
LMTP = b"Received: from mx.example.org by store.example.org with LMTP id a; 26 Dec 2026\n"


def names(raw, **options):
    fields = parse_message(raw + b"Subject: a\n\nb", Limits(), **options).fields
    return [name for name, _ in fields if name not in (b"received", b"subject")]


@pytest.mark.parametrize("added", [DATE, ID, DATE + ID, DATE + b"From: a@example.org\n" + ID])
@pytest.mark.parametrize("delivery", [b"", LMTP])
def test_stored_mail_loses_the_fields_that_the_sites_sendmail_added(delivery, added):
    assert names(delivery + HOP + added, is_stored=True) == []


def test_mail_stored_by_real_sendmail_has_the_fields_that_its_milter_saw():
    sent = b"From: a@example.org\r\nSubject: a\r\n\r\nb\r\n"
    with Sink() as sink, Sendmail(sink.port) as sendmail:
        send(sendmail.port, sent)
        sendmail.wait_until_empty()
        stored = sink.deliveries[0].data
    assert names(stored) == [b"date", b"message-id", b"from"]
    assert names(stored, is_stored=True) == names(sent) == [b"from"]


def test_fields_that_came_with_the_message_stay():
    own = b"Date: Sat, 26 Dec 2026 08:42:01 GMT\nMessage-Id: <a@example.org>\n"
    earlier = b"Received: from a by b (Postfix) with ESMTP id 1; 26 Dec 2026\n" + HOP + DATE + ID
    assert names(HOP + own, is_stored=True) == [b"date", b"message-id"]
    assert names(earlier, is_stored=True) == names(HOP + DATE + ID) == [b"date", b"message-id"]


def test_fields_are_found_past_a_malformed_line_but_not_in_the_body():
    raw = b"From a 2026\nA: 1\r\nno field\r\na\0 : 2\r\n 3\r\nBa: 4\r\n\r\nA: 5"
    assert field_values(raw, b"a") == [" 1", " 2 3"]
    assert (raw[header_start(raw) :][:2], raw[header_end(raw) :]) == (b"A:", b"\r\nA: 5")


@pytest.mark.parametrize(
    ("raw", "fields", "body"),
    [
        (b"\xef\xbb\xbfFrom a\nA : 1\n 2\n\r\nb", [(b"a", b" 1\n 2")], b"b"),
        (b"A:1\nno field\nB:2\n\nb", [(b"a", b"1")], b"no field\nB:2\n\nb"),
        (b" A:1\n", [], b" A:1\n"),
        (b"\n\nA:1", [], b"\nA:1"),
    ],
)
def test_splitting_stays_as_stored_digests_need_it(raw, fields, body):
    found, offset = split_message(raw)
    assert (found, raw[offset:]) == (fields, body)
