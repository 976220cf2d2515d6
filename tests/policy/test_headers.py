"""The fields that carry a verdict, and splicing them into a message."""

from email import message_from_bytes
from email.policy import default

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ubefilter.config.policy import PolicySettings
from ubefilter.policy.headers import stamp, verdict_fields
from ubefilter.policy.verdict import Action, Reason, Verdict, display_score

SPAM = Verdict(Action.TAG, 7.31, Reason.CONTENT, "0123456789ab")
OUTGOING = Verdict(Action.ACCEPT, None, Reason.AUTHENTICATED, "0123456789ab")
PLAIN = PolicySettings()
OURS = [
    b"X-Spam-Flag: YES",
    b"X-Spam-Level: *******",
    b"X-Spam-Status: Yes, score=7.3 required=5.0 tests=content model=0123456789ab",
]

text = st.binary(max_size=20).map(lambda data: data.translate(None, b"\r\n"))
folds = st.lists(st.tuples(st.sampled_from([b" ", b"\t"]), text).map(b"".join), max_size=2)
kept_starts = [b"Subject:", b"From :", b"X-Spammer:", b"Not-X-Spam-Flag:", b"no colon \xff"]
forged_starts = [b"X-Spam-Flag:", b"x-spam-status:", b"X-SPAM-Level \t:", b"X-Spam-:"]
fields = st.lists(st.tuples(st.sampled_from(kept_starts + forged_starts), text, folds), min_size=1)
bodies = st.lists(st.binary(max_size=20) | st.just(b"\nX-Spam-Flag: NO\n")).map(b"".join)


@given(fields, bodies, st.sampled_from([b"\n", b"\r\n"]))
def test_stamping_replaces_forged_fields_and_keeps_every_other_byte(fields, body, newline):
    def message(fields):
        lines = [line for start, value, more in fields for line in (start + value, *more)]
        return b"".join(line + newline for line in lines) + newline + body

    kept = message([field for field in fields if field[0] in kept_starts])
    assert stamp(message(fields), OUTGOING, PLAIN) == kept
    assert stamp(message(fields), SPAM, PLAIN) == newline.join([*OURS, kept])


@given(fields, st.sampled_from(["[SPAM]", "⚠ 垃圾"]))
def test_stamping_twice_is_stamping_once(fields, tag):
    raw = b"".join(start + value + b"\n" for start, value, _ in fields) + b"\n"
    policy = PolicySettings(subject_tag=tag)
    once = stamp(raw, SPAM, policy)
    assert sorted(stamp(once, SPAM, policy).split(b"\n")) == sorted(once.split(b"\n"))


@given(st.floats(allow_nan=False) | st.floats(4.9, 5.1))
def test_the_shown_score_and_stars_never_contradict_the_verdict(score):
    stars = dict(verdict_fields(Verdict(Action.ACCEPT, score, Reason.CONTENT, "")))["X-Spam-Level"]
    assert (float(display_score(score)) >= 5) == (len(stars) >= 5) == (score >= 5)
    assert len(stars) <= 50


def test_scores_show_one_decimal():
    assert [display_score(x) for x in (4.97, 5, -0.01, 7.36)] == ["4.9", "5.0", "0.0", "7.4"]


def test_an_internal_error_is_stated_and_not_flagged():
    fields = dict(verdict_fields(Verdict(Action.ACCEPT, None, Reason.INTERNAL_ERROR, "abc")))
    assert "X-Spam-Flag" not in fields
    assert fields["X-Spam-Status"] == "No, score=0.0 required=5.0 tests=internal_error model=abc"


@pytest.mark.parametrize("tag", ["[SPAM]", "[Спам]"])
@pytest.mark.parametrize(
    ("field", "subject"),
    [
        (b"Subject: Win\r\n now\r\n", " Win now"),
        (b"subject:Win\r\n", " Win"),
        (b"Subject: =?utf-8?q?caf=C3=A9?=\r\n", " café"),
        (b"Subject:\r\n", ""),
        (b"", ""),
    ],
)
def test_the_subject_of_spam_alone_is_tagged(field, subject, tag):
    raw, policy = b"To: a@example.org\r\n" + field + b"\r\nbody", PolicySettings(subject_tag=tag)
    stamped = stamp(raw, SPAM, policy)
    assert stamped.isascii()
    assert message_from_bytes(stamped, policy=default).get_all("Subject") == [tag + subject]
    assert stamp(raw, OUTGOING, policy) == raw


def test_an_mbox_separator_stays_first():
    raw = b"From a@example.org Thu Jan  1 00:00:00 2026\nTo: b\n\n"
    assert stamp(raw, SPAM, PLAIN).split(b"\n")[1:5] == [*OURS, b"To: b"]
