"""What users do to the filter's own verdicts, in Maildirs. All of the mail is model-written."""

import random

import numpy as np
import pytest
from msgspec.structs import replace

from harness.mail import ham, spam
from harness.retraining import Site
from harness.store import Spool, delivered
from ubefilter.config.costs import Costs
from ubefilter.retraining.examples import Examples
from ubefilter.retraining.strength import DOUBTED, weigh_labels
from ubefilter.state.store.records import Origin, Record

NAMES = "Ada Ben Chloe Dev Elif Femi Greta Hugo Ines Jon Kai Lena Mo Nils Olga Piet".split()
WAVE, NEW_COPIES = 300, range(900, 920)


def undated(raw):
    """So that the file's name gives the time."""
    return b"".join(line for line in raw.splitlines(True) if not line.startswith(b"Date:"))


def notice(number, sender="notices@swiftpost.example", host="swiftpost.example", request=""):
    rng = random.Random(number)
    return (
        f"From: Swiftpost <{sender}>\nTo: user@example.org\n"
        f"Subject: Your parcel {rng.randrange(10**8)} is on its way\n"
        f"Message-ID: <{number}.{rng.getrandbits(32):x}@{sender.partition('@')[2]}>\n\n"
        f"Hello {rng.choice(NAMES)},\n\nThe parcel that you ordered has left our depot, and our "
        "driver plans to bring it between nine and five. If nobody is at home, we will leave it "
        f"with a neighbour or take it to the nearest shop. {request}You can follow it at "
        f"https://{host}/track/{rng.randrange(10**6)}\n\nThank you for choosing Swiftpost.\n"
    ).encode()


def forgery(number, sender="notices@swiftpost-help.example"):
    request = "A handling fee of two pounds is still due, so confirm your card first. "
    return notice(number, sender.format(number), "swiftpost-fees.example", request)


def newsletter(number):
    return spam(number).replace(b"From: ", b"From: club@chess.example\nX-Was-From: ")


class MaildirSite(Site):
    def __init__(self, folder, good=100, junk=100):
        super().__init__(folder)
        self.spool = Spool(folder)
        self.recipe('families = ["ngram"]\n[validation]\nfolds = 2\n')
        self.spool.configure('recipe = "recipe.toml"\n')
        for number in range(good):
            self.spool.put(undated(ham(number)), day=number * 100 // good)
        for number in range(junk):
            self.spool.put(undated(spam(number)), ".Junk", day=number * 100 // junk)

    def deliver(self, messages, verdict, folder="", user="alice", day=101):
        for raw in messages:
            self.spool.put(delivered(undated(raw), verdict), folder, user, day=day)

    def empty_junk(self):
        for path in self.folder.glob("vmail/*/*/Maildir/.Junk/cur/*"):
            path.unlink()

    def caught(self, messages):
        model = self.model
        tag = model.choose().tag
        return sum(model.score(model.read(undated(raw)), tag) >= 5 for raw in messages)


@pytest.mark.parametrize(
    ("sender", "opened", "junk"),
    [
        ("notices@swiftpost-help.example", 20, 100),
        ("notices@swiftpost.example", 20, 100),
        ("desk{0}@host{0}.example", 200, 100),
        ("notices@swiftpost-help.example", 20, 0),
    ],
    ids=["a like sender", "a forged sender", "many senders and copies", "no spam yet"],
)
def test_three_moves_outweigh_the_opened_copies_of_a_wave_and_spare_what_it_imitates(
    tmp_path, sender, opened, junk
):
    site = MaildirSite(tmp_path, junk=junk)
    for number in range(15):
        site.spool.put(notice(number), day=6 * number)
    assert site.retrain()["promoted"]
    new_copies = [forgery(number, sender) for number in NEW_COPIES]
    assert site.caught(new_copies) < 18
    site.deliver((forgery(WAVE + 3 + number, sender) for number in range(opened)), "No", user="bob")
    site.retrain("--quick")
    for number, user in enumerate(("alice", "bob", "carol")):
        site.deliver([forgery(WAVE + number, sender)], "No", ".Junk", user)
    for flags in (("--quick",), ()):
        assert site.retrain(*flags)["status"] == 0
        assert site.caught(new_copies) >= 18
        assert site.caught(map(notice, NEW_COPIES)) == site.caught(map(ham, NEW_COPIES)) == 0
        site.empty_junk()


def test_one_user_who_junks_a_notice_does_not_junk_its_sender_for_the_site(tmp_path):
    site = MaildirSite(tmp_path)
    for number in range(15):
        site.spool.put(notice(number), user="bob", day=6 * number)
    assert site.retrain()["promoted"]
    site.deliver([notice(WAVE)], "No", ".Junk")
    for flags in (("--quick",), ()):
        site.retrain(*flags)
        assert site.caught(map(notice, NEW_COPIES)) == 0


@pytest.mark.parametrize("trust_flagged", [False, True])
def test_mail_that_follows_one_users_personal_correction_is_not_learnt(trust_flagged):
    junked = Record(b"0", True, Origin.CORRECTION, 1.0, "alice", 7, False, 1, False, 0, True)
    later = replace(junked, identity=b"1", origin=Origin.FLAGGED, is_personal=False)
    records = [junked, later, replace(later, identity=b"2", sender=8)]
    examples = Examples(records, [np.arange(3)] * 3, np.full(3, -1.0))
    weights = weigh_labels(examples, trust_flagged)
    assert list(weights[:2]) == [DOUBTED, DOUBTED] and weights[2] > 0


@pytest.mark.parametrize("good", [0, 5, 100])
def test_the_first_correction_is_learnt_on_top_of_the_starter_which_never_rejects(tmp_path, good):
    site = MaildirSite(tmp_path, good, junk=0)
    assert site.retrain("--quick")["reason"] == "no-site-model"
    assert site.caught(map(forgery, NEW_COPIES)) == 0
    site.learn("spam", [forgery(WAVE)])
    result = site.retrain("--quick")
    assert result["promoted"] and "no error rates can be stated yet" in result["explanation"]
    assert site.caught(map(forgery, NEW_COPIES)) >= 18
    assert site.caught(map(ham, NEW_COPIES)) == 0
    assert site.model.choose(Costs(reject_cost_ratio=1)).reject is None
    result = site.retrain()
    assert result["status"] == 0 and "The full comparison needs 50" in result["explanation"]


def test_good_mail_that_nobody_rescues_from_junk_is_not_learnt_as_spam(tmp_path):
    site = MaildirSite(tmp_path)
    assert site.retrain()["promoted"]
    before = site.model.provenance.spam
    site.deliver(map(newsletter, range(WAVE, WAVE + 30)), "Yes", ".Junk")
    site.deliver(map(ham, range(WAVE, WAVE + 10)), "Yes", ".Junk")
    for flags in (("--quick",), ()):
        site.retrain("--force", *flags)
        assert site.model.provenance.spam == before


def test_one_rescue_outweighs_the_copies_that_were_left_in_junk(tmp_path):
    site = MaildirSite(tmp_path)
    for number in range(3):
        site.spool.put(forgery(number, "a{0}@b{0}.example"), ".Junk", day=50)
    assert site.retrain()["promoted"] and site.caught(map(forgery, NEW_COPIES)) >= 18
    site.deliver(map(forgery, range(WAVE + 1, WAVE + 40)), "Yes", ".Junk")
    site.retrain("--quick")
    site.learn("ham", [forgery(WAVE)])
    for flags in (("--quick",), ()):
        assert site.retrain(*flags)["status"] == 0
        assert site.caught(map(forgery, NEW_COPIES)) == 0


def test_a_site_that_began_without_spam_gets_its_rates_once_it_has_caught_enough(tmp_path):
    site = MaildirSite(tmp_path, junk=0)
    for number in range(200):
        site.deliver([spam(number)], "Yes", ".Junk", day=number // 2)
    assert "needs 3 more that people have moved" in site.retrain()["explanation"]
    site.deliver(map(spam, range(200, 203)), "No", ".Junk")
    result = site.retrain()
    assert result["promoted"] and not site.model.is_starter
    tag, validated = site.model.choose().tag, site.model.provenance.validation_spam
    # Had people sorted this mail, the bound would be this one.
    assert tag.true_positives == validated
    assert 1 - tag.estimate.tp_rate_lower > 1.4 * (1 - 0.05 ** (2 / validated))


def test_spam_that_users_opened_and_left_does_not_teach_a_new_site_to_pass_it(tmp_path):
    site = MaildirSite(tmp_path, junk=0)
    site.deliver(map(spam, range(4)), "No", ".Junk")
    site.deliver(map(spam, range(4, 10)), "No", user="bob")
    assert site.retrain("--quick")["promoted"]
    assert site.caught(map(spam, NEW_COPIES)) >= 18 and site.caught(map(ham, NEW_COPIES)) == 0


def test_a_rescue_holds_although_much_spam_has_the_same_header(site):
    def from_the_form(raw):
        head = b"From: web@bakery.example\nTo: user@example.org\nSubject: Contact form\n\n"
        return head + raw.partition(b"\n\n")[2]

    junk, enquiry = [from_the_form(spam(n)) for n in range(900, 920)], from_the_form(notice(9))
    site.learn("spam", junk)
    site.retrain("--quick")
    assert site.flags(enquiry)
    site.learn("ham", [enquiry])
    site.retrain("--quick")
    assert not site.flags(enquiry)
    assert all(map(site.flags, junk))


def test_a_personal_correction_without_a_sender_says_nothing_of_other_mail_without_one():
    junked = Record(b"0", True, Origin.CORRECTION, 1.0, "alice", 0, False, 1, False, 0, True)
    later = replace(junked, identity=b"1", origin=Origin.FLAGGED, is_personal=False)
    examples = Examples([junked, later], [np.arange(3)] * 2, np.full(2, 1.0))
    assert weigh_labels(examples, False)[1] > 0


@pytest.mark.parametrize("is_one_campaign", [False, True])
def test_a_user_who_junks_assorted_good_mail_teaches_nobody_else(is_one_campaign):
    rng = np.random.default_rng(0)
    words = [np.unique(2 * rng.integers(300, size=40) + (30 <= n < 40)) for n in range(50)]
    words[41:] = [words[40]] * 9 if is_one_campaign else words[41:]
    good = Record(b"", False, Origin.ARCHIVE, 1.0, "", 0, False, 1, False, 0, False)
    records = [replace(good, is_spam=n >= 30, owner=NAMES[n % 5]) for n in range(40)]
    records += [replace(good, is_spam=True, origin=Origin.CORRECTION, owner="alice")] * 10
    weights = weigh_labels(Examples(records, words, np.zeros(50)), False)
    assert list(weights[40:]) == [1 if is_one_campaign else DOUBTED] * 10


@pytest.mark.parametrize(("other", "seconded"), [("bob", 1), ("", 0)], ids=["user", "admin"])
def test_a_like_rescue_by_another_user_seconds_only_one_rescue(other, seconded):
    rescue = Record(b"", False, Origin.CORRECTION, 1.0, "alice", 0, False, 1, False, 0, True)
    records = [replace(rescue, owner=other), *[rescue] * 9]
    words = [np.r_[0:30, 100 * row + 100 : 100 * row + 170] for row in range(10)]
    weights = weigh_labels(Examples(records, words, np.ones(10)), False)
    assert np.count_nonzero(weights[1:] != DOUBTED) == seconded
