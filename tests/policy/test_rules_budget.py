"""A costly pattern on a hostile text loses its own evidence, and no other rule's."""

import os
import random

import pytest

from harness.cli import ubefilter
from harness.mail import write_folder
from ubefilter.budget import Stage
from ubefilter.config.limits import Limits
from ubefilter.config.rules import Rule
from ubefilter.message.mail import Envelope
from ubefilter.message.mime import Message
from ubefilter.policy.rules import Rules

COSTLY = r"\[[^\]]{1,900}href=[^\]]{1,900}zz"
NEAR_MISSES = "".join(random.Random(0).choices(["[", "href=", "a"], k=150_000))
HOSTILE = f"Subject: prize\n\nzz] {NEAR_MISSES}] claim it".encode()


def judged(raw, *rules, cpu_seconds=4):
    """COSTLY needs ten times its share of that on HOSTILE, and a fork a small part of the rest."""
    message = Message(raw)
    hits = Rules(rules, Limits(cpu_seconds=cpu_seconds)).match(message, Envelope())
    return hits, message.budget.left_out.get(Stage.RULES)


@pytest.mark.parametrize("field", ["body", "spamassassin:rawbody"])
def test_the_other_rules_still_apply_and_nothing_fires_for_want_of_the_skipped_one(field):
    hits, cause = judged(
        HOSTILE,
        Rule("SLOW", field, COSTLY, points=1),
        Rule("NOT_SLOW", field, COSTLY, negate=True, points=1),
        Rule("UNLESS", when="PRIZE and not SLOW", points=1),
        Rule("NOR", when="not UNLESS", points=1),
        Rule("PRIZE", "subject", "prize", points=1),
        Rule("LARGER", field, "claim it|claim q.{1000}q.{1000}q.{1000}", points=1),
        Rule("BOTH", when="PRIZE and LARGER", points=1),
    )
    assert hits.names == ("PRIZE", "LARGER", "BOTH")
    assert cause.startswith("NOT_SLOW, SLOW ran out of time")


@pytest.mark.parametrize(("end", "names"), [("[a href=b zz", ("SLOW",)), ("href=zz[", ())])
def test_a_costly_pattern_is_still_answered_on_a_long_ordinary_text(end, names):
    raw = f"\n{'[a href=b] word ' * 20_000}{end}".encode()
    hits, cause = judged(raw, Rule("SLOW", "body", COSTLY, points=1), cpu_seconds=20)
    assert (hits.names, cause) == (names, None)


def test_an_imported_rule_is_searched_in_batches_without_a_new_process(monkeypatch):
    monkeypatch.delattr(os, "fork")
    raw = f"\n{'a word or two. ' * 20_000}a last word".encode()
    found = Rule("LAST", "spamassassin:rawbody", "a.{0,60}last", points=1)
    absent = Rule("FIRST", "spamassassin:rawbody", "last.{0,60}two", points=1)
    hits, cause = judged(raw, found, absent)
    assert (hits.names, cause) == (("LAST",), None)


def test_mail_is_only_tagged_if_a_skipped_rule_might_have_accepted_it():
    rules = [Rule("NO", "subject", "prize", action="reject")]
    assert judged(HOSTILE, *rules, Rule("SLOW", "body", COSTLY, points=1))[0].action == "reject"
    assert judged(HOSTILE, *rules, Rule("BUT", "body", COSTLY, action="accept"))[0].action == "tag"


def test_without_a_new_process_only_the_costly_pattern_is_lost(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    rules = Rule("SLOW", "body", COSTLY, points=1), Rule("CLAIM", "body", "claim", points=1)
    hits, cause = judged(HOSTILE, *rules)
    assert (hits.names, cause.split()[0]) == (("CLAIM",), "SLOW")


def test_rules_test_keeps_to_the_budget_and_says_so(small_model, tmp_path):
    site = tmp_path / "site.toml"
    site.write_text(f"[[rules]]\nname = 'SLOW'\nfield = 'body'\nmatches = '{COSTLY}'\npoints = 1")
    spam = write_folder(tmp_path / "spam", [HOSTILE])
    done = ubefilter("rules", "test", "--config", site, "--model", small_model, "--spam", spam)
    assert "did not apply there: SLOW (1)" in done.stdout
