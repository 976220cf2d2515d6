import pytest

from ubefilter.mailboxes.facts import header_facts
from ubefilter.mailboxes.storage import StoredMessage


def facts(header):
    return header_facts(StoredMessage("", header + b"\n\nText.\n"))


@pytest.mark.parametrize(
    ("field", "is_reply"),
    [
        (b"References: <a@example.org>", True),
        (b"Subject: =?utf-8?B?UmU6IGx1bmNo?=", True),
        (b"Subject: Reward: claim it", False),
    ],
)
def test_a_reply_is_known_by_its_references_or_its_subject(field, is_reply):
    assert facts(field).is_reply is is_reply


def test_a_sender_is_its_address_and_not_the_name_beside_it():
    plain = facts(b"From: shop@example.org").sender
    assert facts(b'From: "other@example.org"\r\n <Shop@Example.org>').sender == plain
    assert facts(b'From: "shop@example.org" <other@example.org>').sender != plain
    assert facts(b"Subject: no sender").sender == 0
