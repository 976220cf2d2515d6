"""Who is stopped, and when."""

import random
from itertools import cycle

import pytest

from ubefilter.config.outbound import LoginLimits, OutboundSettings
from ubefilter.outbound.logins import activity, release, stops

GOOD, UNCLEAR, DOUBTFUL, SPAM = -3.0, 1.0, 3.0, 9.0
HELPDESK = ("helpdesk@example.org",)


@pytest.mark.parametrize("score", [SPAM, DOUBTFUL, None])
@pytest.mark.parametrize("recipients", [1, 2, 7, 50, 60, 1000])
def test_spam_reaches_at_most_50_even_if_it_would_not_be_tagged(site, score, recipients):
    assert site.until_stopped(score, recipients) * recipients <= 50
    assert not site.passes(GOOD, HELPDESK)
    assert site.passes(GOOD, login="bob@example.org")


@pytest.mark.parametrize("seed", range(10))
def test_no_good_mail_before_or_between_lets_suspect_mail_reach_more_than_50(site, seed):
    rng, reached = random.Random(seed), 0
    friends = site.strangers(180)
    assert site.passes(GOOD, friends)
    others = iter(friends)
    while reached < 100:
        for _ in range(rng.randrange(seed * 3 + 1)):
            site.send(GOOD, HELPDESK)
        score, size = rng.choice([SPAM, DOUBTFUL]), rng.randint(1, 4)
        to_friends = score == SPAM and rng.random() < 0.7
        if not site.passes(score, tuple(next(others) for _ in range(size)) if to_friends else size):
            break
        reached += size
    assert reached <= 50


def test_spam_of_which_two_thirds_look_good_reaches_at_most_50(site):
    scores = cycle([DOUBTFUL, GOOD, GOOD])
    assert sum(site.passes(next(scores)) for _ in range(100)) == 50


def test_spam_to_one_address_and_under_each_spelling_of_a_login_is_counted(site):
    logins = cycle(["anna@example.org", "ANNA@Example.org"])
    assert sum(site.passes(SPAM, HELPDESK, login=next(logins)) for _ in range(60)) == 20


@pytest.mark.parametrize("at_once", [1, 50, 150])
def test_spam_for_the_helpdesk_and_a_club_of_150_stop_nobody(site, at_once):
    assert site.until_stopped(SPAM, HELPDESK, most=10) == 10
    assert all(site.passes(GOOD, at_once) for _ in range(150 // at_once))
    assert site.passes(SPAM, HELPDESK)
    assert site.passes(DOUBTFUL)


@pytest.mark.parametrize("recipients", [1, 3, 10])
def test_a_burst_of_spam_that_the_model_misses_reaches_at_most_50(site, wait_days, recipients):
    reached = 0
    while site.passes(UNCLEAR, recipients):
        reached += recipients
        wait_days(0.1 / 86400)
    assert 40 < reached <= 50


@pytest.mark.parametrize(("at_once", "seconds"), [(150, 0), (50, 0), (1, 1.1)])
def test_an_unclear_club_letter_passes_in_few_messages_or_at_a_persons_pace(
    site, wait_days, at_once, seconds
):
    for _ in range(150 // at_once):
        assert site.passes(UNCLEAR, at_once)
        wait_days(seconds / 86400)


@pytest.mark.parametrize("client", ["192.0.2.9", "198.51.100.7"])
def test_one_letter_to_a_club_passes_from_any_network_unless_it_is_spam(site, wait_days, client):
    assert site.passes(GOOD)
    wait_days(2)
    assert site.passes(4.9, 150, client=client)
    assert site.passes(DOUBTFUL, client=client)
    assert not site.passes(5.0, 150, login="bob", client=client)


def test_a_busy_logins_false_positives_do_not_add_up(site):
    friends = site.strangers(40)
    assert all(site.passes(GOOD if n % 12 else SPAM, (friends[n % 40],)) for n in range(1000))


def test_a_login_may_write_to_twice_the_new_recipients_of_its_busiest_day(site, wait_days):
    club = site.strangers(180)
    assert site.passes(GOOD, club)
    wait_days(30)
    assert site.passes(GOOD, tuple(f"<{each.upper()}>" for each in club))
    assert site.until_stopped(GOOD, 10) == 36
    assert site.until_stopped(GOOD, 10, login="bob") == 20
    assert {stop.cause for stop in stops(site.config)} == {"new_recipients"}


@pytest.mark.parametrize("recipients", [1, 10])
def test_from_a_new_network_a_burst_must_look_plainly_good(site, wait_days, recipients):
    for login, score, client, reached in [
        ("anna", 0.0, "192.0.77.1", 200),
        ("bob", GOOD, "2001:db8::1", 200),
        ("cleo", 0.0, "2001:db8::1", 50),
    ]:
        assert site.passes(GOOD, login=login)
        wait_days(2)
        assert (
            site.until_stopped(score, recipients, login=login, client=client) * recipients
            == reached
        )


def test_counts_lapse_after_a_day_but_a_stop_does_not(site, wait_days):
    for _ in range(3):
        assert site.passes(SPAM, 40)
        wait_days(1.05)
    assert site.passes(SPAM, 40)
    wait_days(0.95)
    assert not site.passes(SPAM, 40)
    wait_days(500)
    assert not site.passes(GOOD)
    assert [(each.messages, each.stop.refused) for each in activity(site.config)] == [(0, 2)]


def test_a_hijackers_recipients_are_not_taken_for_the_logins_habit(site, wait_days):
    victims = site.strangers(200)
    assert site.passes(GOOD, victims)
    assert not site.passes(GOOD)
    wait_days(3)
    release(site.config, "Anna@example.org")
    assert not site.passes(GOOD, victims + site.strangers(1))


def test_a_release_can_allow_the_mail_that_was_refused_and_no_more(site):
    assert not site.passes(SPAM, 300)
    release(site.config, "anna@example.org", allow=300)
    assert site.passes(SPAM, 300)
    assert site.until_stopped(SPAM) == 20


def test_a_bulk_sender_has_its_own_limit_but_may_not_send_spam(site):
    site.configure('[[outbound.logins]]\nmatch = ["News", "shop"]\nnew_recipients = 3000')
    assert site.until_stopped(DOUBTFUL, 500, login="news") == 6
    assert site.until_stopped(SPAM, 10, login="shop") == 5


@pytest.mark.parametrize("match", [(), ("@example.org",), ("*",), ("a", " ")])
def test_limits_that_could_never_apply_are_a_mistake(match):
    with pytest.raises(ValueError, match="login"):
        OutboundSettings(logins=(LoginLimits(match, 500),))


def test_without_an_envelope_the_headers_recipients_count(site):
    def to(number):
        return f"To: {', '.join(site.strangers(number))}\n\nb\n".encode()

    assert [site.passes(GOOD, (), raw=to(150)) for _ in range(2)] == [True, False]


@pytest.mark.parametrize("mode", ["dry_run", "shadow"])
def test_a_trial_stops_nobody_but_says_that_it_would(site, mode):
    site.configure(f"policy.{mode} = true")
    verdict = site.send(SPAM, 51)
    assert (verdict.action, verdict.withheld, stops(site.config)) == ("accept", "defer", [])


@pytest.mark.parametrize(
    ("setting", "login", "contact"),
    [
        ("", "anna@example.org", "postmaster@example.org"),
        ("", "anna@100%\r\n", "postmaster"),
        ('notices.admin = "it@example.com"', "anna", "it@example.com"),
    ],
)
def test_a_stopped_user_is_told_whom_to_ask_and_can_ask(site, setting, login, contact):
    site.configure(setting)
    reply = site.send(SPAM, 51, login).reply
    assert reply.startswith("451 4.7.1 ")
    assert reply.endswith(f" ask {contact}")
    assert site.passes(GOOD, (f"<{contact}>",), login)
    assert not site.passes(GOOD, (contact, *HELPDESK), login)
