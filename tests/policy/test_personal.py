import random

import pytest
from msgspec.structs import replace

from harness.mail import HAM_WORDS, sentences, spam
from harness.mailboxes import put
from harness.store import delivered
from ubefilter.cli.main import main
from ubefilter.config.costs import Costs
from ubefilter.config.limits import Limits
from ubefilter.config.policy import PolicySettings
from ubefilter.config.site import load_config
from ubefilter.mailboxes.storage import StoredMessage
from ubefilter.message.mail import Envelope
from ubefilter.message.mime import Message
from ubefilter.model.file import load_model
from ubefilter.policy.headers import stamp
from ubefilter.policy.judge import Judge
from ubefilter.policy.personal import Personal
from ubefilter.policy.verdict import Action, Reason, Verdict
from ubefilter.retraining.daemon_tables import received_facts
from ubefilter.senders.kinds import Standing
from ubefilter.senders.sender import Sender
from ubefilter.state.keyed_tables import site_secret

ALICE, BOB = "alice@example.org", "bob@example.org"


def letter(text, author="shop@supplier.example", name="customer"):
    body = sentences(HAM_WORDS, random.Random(text), 12)
    return f"From: {author}\nSubject: News\n\nDear {name},\n{body}\n".encode()


class Site:
    def __init__(self, folder):
        self.file = put(folder / "site.toml", b'state_dir = "state"')
        # One for the whole test, as in a daemon that is never restarted.
        self.personal = Personal(load_config(self.file))

    def learn(self, label, raw, user=ALICE):
        path = put(self.file.with_name("message.eml"), raw)
        who = ["--user", user] if user else []
        assert main(["learn", "--config", str(self.file), *who, f"--{label}", str(path)]) == 0

    def is_spam(self, raw, *recipients, standing="unknown"):
        sender = Sender(Standing(standing))
        opinions = self.personal.opinions(Message(raw, Limits()), sender, recipients or [ALICE])
        return opinions.pop() if len(opinions) == 1 else opinions


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_a_senders_later_mail_follows_the_correction_for_that_user_alone(site):
    assert site.is_spam(letter(2)) is None
    site.learn("spam", letter(1))
    assert site.is_spam(letter(2)) is True
    assert site.is_spam(letter(2), BOB) is None
    assert site.is_spam(letter(2, "other@supplier.example")) is None
    site.learn("ham", letter(3))
    assert site.is_spam(letter(2)) is False
    site.learn("forget", letter(3), user=None)
    assert site.is_spam(letter(2)) is True


def test_a_sender_of_both_kinds_is_tagged_again_only_after_three_junked_in_a_row(site):
    def rescue_tagged(text):
        verdict = Verdict(Action.TAG, 5.0, Reason.CORRECTION, "0" * 12)
        site.learn("ham", stamp(letter(text), verdict, PolicySettings()))

    site.learn("spam", letter(1))
    rescue_tagged(2)
    followed = [site.is_spam(letter(99))]
    for text in (3, 4, 5):
        site.learn("spam", letter(text))
        followed.append(site.is_spam(letter(99)))
    assert followed == [False, None, None, True]
    assert site.is_spam(letter(3)) is True


def test_a_campaign_follows_whoever_sends_it(site):
    for text in range(20):
        site.learn("spam", letter(text, "a@one.example", "Alice 17"))
    assert all(site.is_spam(letter(text, "b@two.example", "Dr Smith")) for text in range(20))
    assert not any(site.is_spam(letter(text, "b@two.example")) for text in range(20, 120))


def test_a_copy_of_rescued_mail_passes_only_from_the_same_domain(site):
    site.learn("ham", letter(1))
    assert site.is_spam(letter(1, "news@supplier.example")) is False
    assert site.is_spam(letter(1, "shop@supp1ier.example")) is None


@pytest.mark.parametrize(
    ("label", "corrected", "later", "is_spam"),
    [
        ("ham", "stranger", "stranger", False),
        ("ham", "stranger", "unverified", None),
        ("ham", "stranger", "unknown", None),
        ("ham", None, "unverified", None),
        ("ham", "unverified", "unverified", False),
        ("ham", "unverified", "dmarc_fail", None),
        ("ham", "reply", "unverified", None),
        ("ham", "reply", "stranger", False),
        ("ham", "listed", "listed", False),
        ("spam", "dmarc_fail", "stranger", None),
        ("spam", "dmarc_fail", "dmarc_fail", True),
        ("spam", "known_good", "known_good", True),
    ],
)
def test_a_forged_sender_neither_gains_nor_harms_the_real_one(
    site, label, corrected, later, is_spam
):
    site.learn(label, delivered(letter(1), standing=corrected))
    for raw in (letter(1), letter(2)):
        assert site.is_spam(raw, standing=later) is is_spam


@pytest.mark.parametrize("standing", [Standing.REPLY, Standing.LISTED])
@pytest.mark.parametrize("is_verified", [True, False])
def test_junking_a_reply_or_listed_mail_reaches_its_sender_as_far_as_it_was_verified(
    site, tmp_path, standing, is_verified
):
    verdict = Verdict(Action.ACCEPT, 1.0, Reason.CONTENT, "0" * 12, standing=standing)
    raw = stamp(letter(1), replace(verdict, is_verified=is_verified), PolicySettings())
    site.learn("spam", raw)
    assert site.is_spam(letter(2), standing="stranger") is (is_verified or None)
    facts = received_facts(site_secret(tmp_path), StoredMessage("", raw))
    assert (facts.standing, facts.verified is not None) == (standing, is_verified)


def test_rescuing_signed_mail_that_was_listed_lets_no_forgery_in(site):
    signed = b"DKIM-Signature: v=1; d=supplier.example; s=a\n" + letter(1)
    site.learn("ham", delivered(signed, standing="listed"))
    assert site.is_spam(signed, standing="unverified") is None
    assert site.is_spam(signed, standing="stranger") is False


def test_junking_a_copy_does_not_junk_the_established_sender_that_it_copies(site):
    site.learn("spam", delivered(letter(1, "shop@supp1ier.example"), standing="stranger"))
    assert site.is_spam(letter(1), standing="known_good") is None


def test_junking_spam_in_ones_own_name_does_not_junk_ones_own_notes(site):
    site.learn("spam", letter(1, ALICE))
    assert site.is_spam(letter(2, ALICE)) is None


@pytest.mark.parametrize(
    ("user", "recipient", "is_spam"),
    [
        ("Alice@Example.ORG", "<ALICE+shop@example.org>", True),
        ("alice", ALICE, True),
        ("alice", "alice@example.net", None),
        ("@example.org", BOB, True),
        ("@example.org", "bob@example.net", None),
        ("alice", "alice", True),
        (ALICE, "alice@example.net", None),
    ],
)
def test_a_user_is_known_however_the_address_or_login_is_written(site, user, recipient, is_spam):
    site.learn("spam", b"Delivered-To: alice@example.org\n" + letter(1), user)
    assert site.is_spam(letter(2), recipient) is is_spam


def test_a_user_comes_before_the_admin_of_her_domain(site):
    site.learn("ham", letter(1))
    site.learn("spam", letter(2), "@example.org")
    assert [site.is_spam(letter(3), each) for each in (ALICE, BOB)] == [False, True]


def test_a_correction_follows_its_user_to_an_alias_but_never_to_anothers_mailbox(site):
    site.learn("ham", letter(9, "x@y.example"), BOB)
    for number, address in enumerate(("info@example.org", BOB)):
        trace = f"Delivered-To: {ALICE}\nX-Original-To: {address}\n".encode()
        site.learn("spam", trace + letter(number))
    assert site.is_spam(letter(2), "Info+x@example.org") is True
    assert site.is_spam(letter(2), BOB) is None


def test_a_correction_of_a_post_is_about_that_post_and_not_its_list(site):
    def post(text, name):
        head = f"List-Post: <mailto:talk@lists.example>\nFrom: {name} via Talk <talk@lists.example>"
        footer = sentences(HAM_WORDS, random.Random("footer"), 12)
        return f"{head}\n\n{sentences(HAM_WORDS, random.Random(text), 2)}\n{footer}\n".encode()

    site.learn("spam", post(0, "Eve"))
    assert site.is_spam(post(0, "Eve")) is True
    assert not any(site.is_spam(post(text, "Ada")) for text in range(1, 30))


@pytest.mark.parametrize(
    ("rescuers", "action"), [([], "reject"), ([ALICE], "tag"), ([ALICE, BOB], "accept")]
)
def test_a_shared_copy_passes_only_if_all_rescued_its_sender_but_one_stops_rejection(
    site, small_model, rescuers, action
):
    for user in rescuers:
        site.learn("ham", spam(500), user)
    config = replace(load_config(site.file), costs=Costs(reject_cost_ratio=9))
    verdict = Judge(load_model(small_model), config).judge(
        spam(500), Envelope(recipients=(ALICE, BOB))
    )
    assert verdict.action == action
