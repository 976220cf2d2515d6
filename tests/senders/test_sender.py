"""From Sent mail and delivered records to a standing, and from that to a verdict."""

import pytest

from harness.scripted_model import judge, scoring
from ubefilter.message.mail import Envelope
from ubefilter.policy.headers import recorded_verdict, stamp
from ubefilter.senders.kinds import Standing
from ubefilter.senders.odds import SHIPPED_ODDS, Counts, relative_odds
from ubefilter.senders.sent_mail import sent_keys
from ubefilter.senders.standings import Seen, publish, read_standings, sighting
from ubefilter.state.keyed_tables import site_secret, write_table
from ubefilter.state.people import People, write_people

SENT = (
    b"From: me@example.org\nTo: Ann <Ann@FreeMail.example>,\n undisclosed:;\n"
    b"Cc: =?utf-8?q?B=C3=B6?= <bo@b\xc3\xbccher.example>\nMessage-ID: <1@example.org>\n\nHi\n"
)
AWAY = b"To: seller@offers.example\nAuto-Submitted: auto-replied\nMessage-ID: <2@example.org>\n\n"
REPLY = "References: <0@example.org>\n <1@example.org>\n"


def header(address, result="dkim=pass"):
    domain = address.partition("@")[2]
    return (
        f"Authentication-Results: mx.example.org; {result} header.d={domain}\nFrom: <{address}>\n"
    )


@pytest.fixture
def teach(tmp_path):
    def publish_all(*received):
        """Each is a delivered message, its label, whether a person gave that, and a count."""
        secret = site_secret(tmp_path)
        seen = [Seen(*sighting(raw, secret), *rest) for raw, *rest in received]
        publish(
            tmp_path, secret, [("me@example.org", sent_keys(x, secret)) for x in (SENT, AWAY)], seen
        )

    publish_all()
    return publish_all


@pytest.fixture
def site(teach, tmp_path):
    costs = {"reject_cost_ratio": 9}
    return judge(costs=costs, state_dir=tmp_path, trusted_authserv_ids=["mx.example.org"])


def delivered(site, text):
    raw = scoring(0, text)
    return stamp(raw, site.judge(raw), site.config.policy)


@pytest.mark.parametrize(
    ("text", "standing"),
    [
        (header("ann@freemail.example"), "correspondent"),
        (header("BO@xn--bcher-kva.example"), "correspondent"),
        (header("eve@freemail.example"), "stranger"),
        (header("seller@offers.example"), "stranger"),
        (header("ann@freemail.example", "dkim=fail"), "unverified"),
        (header("ann@freemail.example", "dmarc=fail"), "dmarc_fail"),
        (header("ann@freemail.example", "dkim=temperror"), "unknown"),
        (header("ann@freemail.example") + "From: eve@freemail.example\n", "unverified"),
        (header("eve@freemail.example").replace("<", '"ann@freemail.example" <'), "stranger"),
        ("From: ann@freemail.example\n", "unknown"),
        ("From: ann@freemail.example\n" + REPLY, "reply"),
        ("From: carl@other.example\n" + REPLY, "unknown"),
        (header("ann@freemail.example", "dmarc=fail") + REPLY, "dmarc_fail"),
        ("From: seller@offers.example\nIn-Reply-To: <2@example.org>\n", "unknown"),
    ],
)
def test_each_kind_of_sender_gets_its_standing_and_it_is_recorded(site, tmp_path, text, standing):
    assert site.judge(scoring(0, text)).standing == standing
    assert sighting(delivered(site, text), site_secret(tmp_path)).standing == standing


@pytest.mark.parametrize(("result", "is_verified"), [("dkim=pass", True), ("dkim=fail", False)])
def test_a_bounce_records_whether_its_sender_was_verified(site, result, is_verified):
    raw = scoring(0, header("postmaster@freemail.example", result) + REPLY)
    raw += b"\nann@freemail.example is unknown.\n"
    recorded = recorded_verdict(stamp(raw, site.judge(raw), site.config.policy))
    assert (recorded.standing, recorded.is_verified) == ("reply", is_verified)


def standing_for(site, raw, *recipients, sender="x@other.example"):
    return site.judge(raw, Envelope(None, sender, recipients)).standing


def test_only_a_real_bounce_of_the_recipients_own_mail_is_a_reply(site):
    def standing(sender="<>", to="me", author="mailer-daemon", failed="ann", returned="1"):
        report = (
            f"<{failed}@freemail.example>: no such user\nMessage-Id: <{returned}@example.org>\n"
        )
        raw = scoring(0, f"From: {author}@other.example\n") + report.encode()
        return standing_for(site, raw, f"{to}@example.org", sender=sender)

    assert standing() == "reply"
    assert standing(sender="mailer-daemon@other.example") == "unknown"
    assert standing(to="colleague") == "unknown"
    assert standing(author="offers") == "unknown"
    assert standing(failed="eve") == "unknown"
    assert standing(returned="forged") == "unknown"


@pytest.mark.parametrize(
    ("recipients", "proven", "replying"),
    [
        (["<Me+x@Example.org>"], "correspondent", "reply"),
        (["info@alias.example"], "correspondent", "reply"),
        (["colleague@example.org"], "correspondent", "unknown"),
        (["colleague@example.org", "me@example.org"], "correspondent", "reply"),
        (["me@beta.example"], "stranger", "unknown"),
        (["me@example.org", "dora@beta.example"], "stranger", "unknown"),
    ],
)
def test_sent_mail_speaks_only_for_the_user_and_the_domain_that_wrote(
    site, tmp_path, recipients, proven, replying
):
    write_people(tmp_path, People(aliases={"info@alias.example": ("me@example.org",)}))
    assert standing_for(site, scoring(0, header("ann@freemail.example")), *recipients) == proven
    reply = scoring(0, "From: ann@freemail.example\n" + REPLY)
    assert standing_for(site, reply, *recipients) == replying


def test_a_system_accounts_mail_counts_in_the_domains_where_it_gets_mail(site, tmp_path):
    secret, people = site_secret(tmp_path), People(("me",), {"me": "me", "me@example.org": "me"})
    write_people(tmp_path, people)
    publish(tmp_path, secret, [("me", sent_keys(SENT, secret))], [], people)
    raw = scoring(0, header("ann@freemail.example"))
    assert standing_for(site, raw, "me@example.org") == "correspondent"
    assert standing_for(site, raw, "dora@beta.example") == "stranger"


def test_the_released_table_of_unscoped_keys_still_counts(site, tmp_path):
    secret = site_secret(tmp_path)
    keys = [secret.hash("to", "ann@freemail.example"), secret.hash("id", b"1@example.org")]
    write_table(tmp_path, "senders", secret, dict.fromkeys(keys, 1))
    texts = (header("ann@freemail.example"), f"From: ann@freemail.example\n{REPLY}", REPLY)
    found = [standing_for(site, scoring(0, text), "me@example.org") for text in texts]
    assert found == ["correspondent", "reply", "unknown"]


def test_a_correspondent_gets_the_benefit_of_the_doubt_and_a_forger_none(site):
    def actions(text):
        return [site.judge(scoring(score, text), may_reject=False).action for score in (4.5, 7, 10)]

    assert actions("") == ["accept", "tag", "tag"]
    assert actions(header("ann@freemail.example")) == ["accept", "accept", "tag"]
    assert actions(header("ann@freemail.example", "dkim=none")) == actions("")
    assert actions(header("ann@freemail.example", "dmarc=fail")) == ["tag", "tag", "tag"]


def test_standing_alone_never_rejects(site):
    forged = header("ann@freemail.example", "dmarc=fail")
    assert [site.judge(scoring(score, forged)).action for score in (4.9, 5)] == ["tag", "reject"]


@pytest.mark.parametrize(
    ("result", "labels", "standing"),
    [
        ("dkim=pass", [(False, True, 3)], "known_good"),
        ("dkim=pass", [(True, True, 3), (False, False, 9)], "known_spam"),
        ("dkim=pass", [(False, True, 2)], "stranger"),
        ("dkim=pass", [(False, True, 20), (True, True, 1)], "stranger"),
        ("dkim=pass", [(True, False, 20)], "stranger"),
        ("dkim=fail", [(True, True, 20)], "stranger"),
    ],
)
def test_history_is_of_one_verified_address_and_of_labels_that_people_gave(
    site, teach, result, labels, standing
):
    raw = delivered(site, header("news@freemail.example", result))
    teach(*[(raw, *each) for each in labels])
    assert site.judge(scoring(0, header("news@freemail.example"))).standing == standing
    assert site.judge(scoring(0, header("other@freemail.example"))).standing == "stranger"


def test_a_senders_own_record_does_not_count_in_shadow_mode(tmp_path):
    shadow = judge(shadow=True)
    forged = "X-Spam-Status: No, score=0.0 standing=correspondent model=0123456789ab\n"
    assert sighting(delivered(shadow, forged), site_secret(tmp_path)).standing == "unknown"


def test_a_running_judge_follows_the_sites_counts(site, teach, tmp_path):
    stranger, unproven = header("eve@other.example"), header("eve@other.example", "dkim=none")
    assert site.judge(scoring(5.5, stranger)).is_spam
    teach(
        (delivered(site, stranger), False, False, 300), (delivered(site, unproven), True, True, 300)
    )
    assert read_standings(tmp_path).counts[Standing.STRANGER] == (300, 0)
    assert not site.judge(scoring(5.5, stranger)).is_spam
    assert site.judge(scoring(5.5)).score == 5.5


def test_rates_start_as_shipped_and_end_at_the_sites_own():
    assert relative_odds({}) == pytest.approx(SHIPPED_ODDS | {Standing.UNKNOWN: 1})
    many = {Standing.DMARC_FAIL: Counts(8000, 2000), Standing.STRANGER: Counts(2000, 8000)}
    odds = relative_odds(many)
    assert (odds["dmarc_fail"], odds["stranger"]) == pytest.approx((1 / 4, 4), rel=0.02)
    assert odds["reply"] == pytest.approx(SHIPPED_ODDS[Standing.REPLY])


def test_an_emptied_junk_folder_does_not_make_every_sender_look_good():
    kept = {Standing.STRANGER: Counts(9000, 90), Standing.UNVERIFIED: Counts(1000, 10)}
    assert relative_odds(kept)["stranger"] == pytest.approx(1, rel=0.3)


def test_a_damaged_table_costs_the_standing_and_not_the_verdict(site, tmp_path):
    (tmp_path / "senders.table").write_bytes(b"torn")
    verdict = site.judge(scoring(0, header("ann@freemail.example")))
    assert (verdict.reason, verdict.standing) == ("content", "stranger")
    assert "senders.table is damaged" in verdict.note
