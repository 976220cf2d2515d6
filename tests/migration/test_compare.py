"""`ubefilter compare`, on model-written mailboxes."""

from itertools import count

import numpy as np
import pytest

from harness.cli import json_lines, only_error, ubefilter
from harness.mail import ham, write_folder
from harness.mailboxes import note
from harness.store import Spool
from ubefilter.config.policy import PolicySettings
from ubefilter.migration.shadow.comparison import compare
from ubefilter.migration.shadow.deliveries import Deliveries, Delivery
from ubefilter.policy.headers import stamp
from ubefilter.policy.verdict import Action, Reason, Verdict
from ubefilter.state.store.change import Label
from ubefilter.state.store.store import record

_numbers = count()


def shadowed(raw, flagged):
    action, score = (Action.TAG, 8.0) if flagged else (Action.ACCEPT, -2.0)
    verdict = Verdict(action, score, Reason.CONTENT, "0123456789ab")
    return stamp(raw, verdict, PolicySettings(shadow=True))


def status(flagged):
    if flagged:
        return b"X-Spam-Flag: YES\nX-Spam-Status: Yes, score=7.1 required=5.0\n\ttests=A\n"
    return b"X-Spam-Status: No, score=0.3 required=5.0 tests=none\n"


def judged(old, ours, times=1):
    return [status(old) + shadowed(ham(next(_numbers)), ours) for _ in range(times)]


def wrapped(raw):
    return (
        status(True) + b'Subject: report\nContent-Type: multipart/mixed; boundary="r"\n\n'
        b"--r\n\nProbably spam.\n--r\nContent-Type: message/rfc822; x-spam-type=original\n\n"
        + raw
        + b"\n--r--\n"
    )


@pytest.fixture
def site(tmp_path):
    def made(inbox, junk):
        write_folder(tmp_path / "inbox", inbox)
        write_folder(tmp_path / "Junk", junk)
        config = tmp_path / "site.toml"
        config.write_text('state_dir = "state"\n[training]\nham = ["inbox"]\nspam = ["Junk"]\n')
        return ("--config", config)

    return made


def test_moves_prove_a_filter_right_and_mail_left_in_place_proves_nothing(site, tmp_path):
    rescued, moved_by_one_user = wrapped(shadowed(ham(9000), False)), judged(False, True, 3)
    hostile = judged(False, True)[0].replace(b"Subject: ", b"Subject: <script>\x1b ")
    inbox = [hostile, *judged(False, False, 30), rescued, *judged(True, True), ham(9001)]
    junk = [*judged(True, True, 10), *judged(True, False, 2), *moved_by_one_user]
    config = site(inbox + moved_by_one_user, junk + judged(False, False))
    (found,) = json_lines("compare", *config, "--report", tmp_path / "page.html")
    assert (found["messages"], found["without_shadow_verdict"]) == (49, 1)
    assert list(found["only_old_flagged"].values()) == [3, 1, 0, 2]
    assert list(found["only_ubefilter_flagged"].values()) == [4, 3, 0, 1]
    errors = [
        (found[key]["false_positives"], found[key]["missed"])
        for key in ("old", "ubefilter_proved", "ubefilter_at_most")
    ]
    assert errors == [(2, 4), (1, 1), (2, 3)]
    assert found["old"]["cost"]["value"] == pytest.approx((2 * 9 + 4) / 49 * 1000)
    assert (found["winner"], found["warnings"]) == ("undecided", [])
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 2
    assert "&lt;script&gt;" in page
    assert "<script" not in page

    assert ubefilter("learn", *config, "--ham", tmp_path / "inbox" / "00000.eml").returncode == 0
    text = ubefilter("compare", *config).stdout
    assert "Only ubefilter tagged 4 3 1 0" in " ".join(text.split())
    assert "nobody moved proves little" in " ".join(text.split())


def test_flagged_mail_that_nothing_files_does_not_count_as_rescued(site):
    (found,) = json_lines("compare", *site(judged(True, False, 25), judged(False, True)))
    assert found["only_old_flagged"]["unproved"] == 25
    assert "nothing files them" in found["warnings"][0]


def test_it_warns_when_ubefilter_saw_only_the_report(site):
    config = site(judged(False, False), [shadowed(wrapped(ham(1)), True)])
    (found,) = json_lines("compare", *config)
    assert "report_safe 0" in found["warnings"][0]


def test_it_says_which_verdict_is_missing(site):
    assert "--ham" in only_error(ubefilter("compare"))
    assert "shadow = true" in only_error(ubefilter("compare", *site([ham(1)], [ham(2)])))
    config = site([shadowed(ham(1), False)], [shadowed(ham(2), True)])
    assert "X-Spam-Status" in only_error(ubefilter("compare", *config))


def compared(cases):
    """`cases` counts messages by who flagged them (old, ours), and by what they proved to be."""
    messages = []
    for (old, ours, is_spam), times in cases.items():
        messages += [Delivery("", "", old, None, ours, 0.0, is_spam)] * times
    return compare(Deliveries(messages, 0, []), cost_ratio=9)


@pytest.mark.parametrize(
    ("cases", "winner"),
    [
        ({(False, True, True): 80, (False, True, None): 1}, "ubefilter"),
        ({(False, True, True): 80, (False, True, None): 10}, "undecided"),
        ({(False, True, True): 3}, "undecided"),
        ({(False, True, None): 200}, "undecided"),
        ({(False, True, False): 10}, "old"),
        ({(False, True, False): 10, (False, True, None): 300}, "undecided"),
    ],
)
def test_a_filter_wins_only_on_the_reading_that_is_hardest_on_it(cases, winner):
    assert compared(cases | {(False, False, None): 1000}).winner == winner


def test_it_says_how_many_unproved_messages_must_be_spam_for_ubefilter_to_cost_less():
    def excess(spam):
        cases = {(False, True, True): 77 + spam, (False, True, False): 58 - spam}
        return compared(cases | {(True, False, None): 14}).excess_at_most.value

    cases = {(False, True, True): 77, (False, True, None): 58, (True, False, None): 14}
    assert "if 46 or more of the 58" in compared(cases).advice
    assert excess(46) < 0 <= excess(45)


def test_the_range_holds_the_true_cost_about_nine_times_in_ten():
    rng, held = np.random.default_rng(0), 0
    cases = [(False, False, None), (True, False, False), (False, True, True)]
    for counts in rng.multinomial(1000, [0.966, 0.004, 0.03], size=100):
        cost = compared(dict(zip(cases, counts, strict=True))).old.cost
        held += cost.lower <= 9 * 4 + 30 <= cost.upper
    assert 82 <= held <= 98


def test_on_a_host_the_votes_decide_and_the_page_quotes_no_customers_mail(tmp_path):
    spool = Spool(tmp_path)
    raw = status(True) + shadowed(note(1), False)
    for user, label in (
        ("a@one.example", "ham"),
        ("b@one.example", "ham"),
        ("c@two.example", "spam"),
    ):
        spool.put(raw, ".Junk" * (label == "spam"), user)
        record(spool.config, Label(label), [raw], user)
    (found,) = json_lines("compare", "--config", spool.file, "--report", tmp_path / "page.html")
    assert [each["is_spam"] for each in found["disagreements"]] == [False]
    assert "Note 1" not in (tmp_path / "page.html").read_text()
