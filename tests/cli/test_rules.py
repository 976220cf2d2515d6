"""`ubefilter rules test`: what the rules would do to labelled mail."""

import re

import pytest

from harness.cli import json_lines, only_error, ubefilter
from harness.mail import ham, spam, write_folder
from ubefilter.policy.rule_trial import Errors

RULES = """
[[rules]]
name = "PARCEL_FEE"
field = "subject"
matches = "(?i)parcel .* fee"
action = "tag"

[[rules]]
name = "PARTNER"
field = "x-partner"
matches = "yes"
points = -500

[[rules]]
name = "IDLE"
field = "link"
matches = "nowhere"
action = "reject"
"""


def retitled(raw):
    return raw.replace(b"Subject: ", b"Subject: Parcel =?utf-8?q?=1B?= customs fee ")


@pytest.fixture
def config(tmp_path, small_model):
    write_folder(tmp_path / "ham", [*map(ham, range(36)), *map(retitled, map(ham, range(36, 40)))])
    partners = [b"X-Partner: yes\n" + spam(number) for number in range(5)]
    write_folder(tmp_path / "spam", [*partners, *map(retitled, map(spam, range(5, 20)))])
    path = tmp_path / "site.toml"
    path.write_text(
        f'state_dir = "state"\nmodel = "{small_model}"\n'
        f'[training]\nham = ["ham"]\nspam = ["spam"]\n{RULES}'
    )
    return path


def test_it_counts_each_rules_hits_and_what_the_stated_rates_become(config):
    (found,) = json_lines("rules", "test", "--config", config)
    assert found["messages"] == {"ham": 40, "spam": 20}
    assert [(r["name"], r["ham"], r["spam"], r["changed"]) for r in found["rules"]] == [
        ("PARCEL_FEE", 4, 15, {"ham": 4, "spam": 0}),
        ("PARTNER", 0, 5, {"ham": 0, "spam": 5}),
        ("IDLE", 0, 0, {"ham": 0, "spam": 0}),
    ]
    before, after = found["tag"]["without_rules"], found["tag"]["with_rules"]
    assert after["fp_rate"] == pytest.approx(before["fp_rate"] * 0.9 + 0.1)
    assert after["fp_rate_upper"] > after["fp_rate"]
    assert after["tp_rate"] == pytest.approx(0.75, abs=0.03)
    assert found["reject"]["with_rules"]["false_positives"] == 0


def test_its_worst_case_is_the_end_of_the_range_that_check_states(config):
    shown = ubefilter("rules", "test", "--config", config).stdout
    told = ubefilter("check", "--config", config, "--explain", config.parent / "spam").stdout
    worst = re.findall(r"of 10,000 \(at worst ([\d,]+)\)", shown)[:2]
    assert worst == re.findall(r" to ([\d,]+)\) (?:good|spam)", told)[:2] != []


def test_its_counts_are_the_verdicts_of_check(config):
    (found,) = json_lines("rules", "test", "--config", config)
    good, bad = (
        json_lines("check", "--config", config, config.parent / x) for x in ("ham", "spam")
    )
    tagged = [each for each in good if each["action"] == "tag"]
    assert [each["rules"] for each in tagged] == [["PARCEL_FEE"]] * 4
    assert found["tag"]["with_rules"]["false_positives"] == 4
    assert found["tag"]["with_rules"]["missed"] == sum(each["action"] == "accept" for each in bad)


def test_it_shows_examples_as_plain_text_and_warns_of_harm(config):
    result = ubefilter("rules", "test", "--config", config, "--ham", config.parent / "ham")
    assert "good mail: 4 of 40 (10.00%), 4 of them newly tagged" in result.stdout
    assert "00036.eml" in result.stdout
    assert "\x1b" not in result.stdout
    assert "Matched nothing: PARTNER, IDLE" in result.stdout
    assert "WARNING" in result.stdout


def test_it_warns_of_good_mail_that_a_rule_would_reject(config):
    config.write_text(config.read_text().replace('"tag"', '"reject"'))
    assert (
        "would reject good mail (4 here)" in ubefilter("rules", "test", "--config", config).stdout
    )


def test_a_rule_that_only_accuses_cannot_raise_the_bound_on_missed_spam(config):
    config.write_text(config.read_text().replace("-500", "500"))
    (found,) = json_lines("rules", "test", "--config", config)
    before, after = found["tag"]["without_rules"], found["tag"]["with_rules"]
    assert after["tp_rate_lower"] == pytest.approx(before["tp_rate_lower"])


def test_evaluate_says_that_it_leaves_the_rules_out(config):
    mail = ("--ham", config.parent / "ham", "--spam", config.parent / "spam")
    assert "rules test" in ubefilter("evaluate", "--config", config, *mail).stderr


def test_without_rules_or_without_mail_it_says_what_is_missing(tmp_path):
    assert "no [[rules]]" in only_error(ubefilter("rules", "test"))
    (tmp_path / "draft.toml").write_text(f'state_dir = "state"\n{RULES}')
    assert "--ham" in only_error(ubefilter("rules", "test", "--config", tmp_path / "draft.toml"))


def test_mending_half_of_the_errors_seen_halves_the_stated_rate():
    assert Errors(messages=100, before=40, mended=20).rate(0.1) == pytest.approx(0.05)
    assert Errors(messages=100, settled=50).rate(0.1) == pytest.approx(0.05)
