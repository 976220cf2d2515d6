"""Finding verdicts, and who may see which."""

import stat
import time

import pytest
from msgspec.structs import replace

from harness.history import row
from ubefilter.config.history import HistorySettings
from ubefilter.config.site import Config
from ubefilter.history import messages
from ubefilter.history.database import ADDRESSES, MESSAGES, Database
from ubefilter.history.faults import Unavailable
from ubefilter.history.messages import History, Search, add_rows, expire
from ubefilter.history.rows import header_facts, make_row, new_id
from ubefilter.history.scope import SITE, Scope
from ubefilter.history.wording import why
from ubefilter.message.mail import Envelope
from ubefilter.policy.verdict import Action, Reason, Verdict
from ubefilter.state.people import People, write_people

DAY = 86400
ALICE = Scope("alice@a.example", user="alice@a.example", aliases=("info@c.example",))
DOMAIN = Scope("boss@a.example", domain="a.example")


def test_each_filter_finds_what_it_names(database):
    news = row("alice@a.example", age=3 * DAY, author="news@shop.example", sender="b-1@esp.example")
    offer = row("alice+x@a.example", "bob@b.example", age=60, action="tag", subject="100% GRÖSSE")
    bill = row("bob@b.example", author="bill@mail.shop.example", subject="100 a", sketch=b"\0\xff")
    add_rows(database, [news, offer, bill])
    add_rows(database, [bill])
    history, yesterday = History(database, SITE), time.time() - DAY
    for search, expected in {
        Search(): [bill, offer, news],
        Search(sender="News <NEWS@Shop.example>"): [news],
        Search(sender="b-1@esp.example"): [news],
        Search(sender="shop.example"): [news],
        Search(sender=".shop.example"): [bill],
        Search(sender="alice@a.example"): [],
        Search(recipient="alice@a.example"): [offer, news],
        Search(recipient="alice+x@a.example"): [offer],
        Search(recipient="@b.example"): [bill, offer],
        Search(recipient="alice"): [offer, news],
        Search(recipient="a.example", sender="shop.example"): [news],
        Search(recipient="bob@b.example", actions=("tag",)): [offer],
        Search(subject="0% größe"): [offer],
        Search(subject="_"): [],
        Search(subject="'; DROP TABLE messages; --\0"): [],
        Search(since=yesterday): [bill, offer],
        Search(until=yesterday, reasons=("content",)): [news],
    }.items():
        assert history.page(search) == expected, search
        counts = history.counts(DAY, search)
        assert sum(n for each in counts.values() for n in each.values()) == len(expected), search
    assert history.page(limit=1, before=bill.id) == [offer]
    day = int(news.time + 3600) // DAY * DAY - 3600
    assert history.counts(DAY, offset=3600)[day] == {"accept": 1}


def test_an_alias_is_searched_with_its_mailbox_but_shown_to_its_user_only_if_proven(database):
    alice, aliases = "alice@a.example", ("sales@a.example", "boss@a.example")
    people = People(
        (alice,), {alice: alice}, dict.fromkeys(aliases, (alice,)), unproven=aliases[1:]
    )
    database.config.state_dir.mkdir(exist_ok=True)
    write_people(database.config.state_dir, people)
    add_rows(database, rows := [row(each, age=age) for age, each in enumerate((alice, *aliases))])
    assert History(database, SITE).page(Search(recipient=alice)) == rows
    assert History(database, SITE).page(Search(recipient=aliases[0])) == [rows[1]]
    assert History(database, Scope.of_user(people, alice)).page() == rows[:2]
    other = History(database, Scope("boss", domain="b.example"))
    assert other.page(Search(recipient=alice)) == []


def test_a_role_sees_its_own_mail_and_none_of_the_other_recipients(database):
    shared = row("alice+x@a.example", "ann@a.example", "bob@b.example", age=3, entry="x", note="y")
    aliased = row("info@c.example", age=2)
    foreign = row("alice@b.example", "a.example", "x@sub.a.example", author="alice@a.example")
    outgoing = row("info@c.example", reason="authenticated")
    add_rows(database, [shared, aliased, foreign, outgoing])
    hidden = replace(shared, entry="", note="")
    for scope, expected in {
        ALICE: [aliased, replace(hidden, recipients=("alice+x@a.example",))],
        DOMAIN: [replace(hidden, recipients=("alice+x@a.example", "ann@a.example"))],
    }.items():
        history = History(database, scope)
        assert list(history.stream()) == expected
        assert (history.get(shared.id), history.get(foreign.id)) == (expected[-1], None)
        assert history.get(outgoing.id) is None
        assert history.counts(10**10) == {0: {"accept": len(expected)}}
        for probe in (Search(recipient="bob@b.example"), Search(sender="alice@a.example")):
            assert (history.page(probe), history.counts(DAY, probe)) == ([], {})


def test_rows_go_after_30_days(database, monkeypatch):
    monkeypatch.setattr(messages, "EXPIRED_AT_ONCE", 2)
    kept = row("bob@b.example", age=29.9 * DAY)
    old = [row("bob@b.example", age=30.1 * DAY) for _ in range(3)]
    add_rows(database, [kept, *old])
    assert History(database, SITE).page() == [kept]
    assert History(database, SITE).get(old[0].id) is None
    assert [expire(database), expire(database)] == [True, False]
    assert len(database.run(MESSAGES.select())) == len(database.run(ADDRESSES.select())) == 1


def test_a_host_that_records_nothing_leaves_the_others_rows(database, config):
    add_rows(database, [kept := row("bob@b.example", age=DAY)])
    expire(Database(replace(config, history=replace(config.history, days=0))))
    assert History(database, SITE).page() == [kept]


def test_every_reason_has_a_sentence():
    assert [each for each in Reason if not why(row(reason=each))] == []


def test_hostile_text_is_recorded_as_one_printable_line(database):
    raw = (
        b"From: \xff\0 <a\x1b@x.example>\nSubject: =?utf-8?q?a=00=0Ab=1B?=" + b"c" * 9000 + b"\n\n"
    )
    envelope = Envelope(sender="<\udcff\0@x>", recipients=("<\udc80@y>", "<>", "z" * 9000))
    verdict = Verdict(Action.TAG, 5.0, Reason.CONTENT, "m", note="\0\udcff")
    add_rows(database, [make_row(new_id(time.time()), verdict, envelope, header_facts(raw))])
    (found,) = History(database, SITE).page()
    assert found.subject.startswith("a b c")
    assert "".join([found.subject, found.from_field, found.sender, *found.recipients]).isprintable()


def test_of_outgoing_mail_only_the_addresses_are_kept():
    facts = header_facts(b"From: Al <al@a.example>\nSubject: my diagnosis\n\n")
    verdict = Verdict(Action.ACCEPT, None, Reason.AUTHENTICATED, "m")
    facts = facts._replace(sketch=b"x", words=(("ill", 1.0),))
    made = make_row("", verdict, Envelope(login="Al"), facts)
    assert made.login == "al"
    assert (made.author, made.subject, made.sketch, made.words) == ("al@a.example", "", b"", ())


def test_an_id_copied_into_other_mail_finds_nothing(database):
    real = row("bob@b.example", author="al@a.example", message_id="<1@a>")
    add_rows(database, [real])
    find, field = History(database, SITE).of_delivered, f"X-Ubefilter-Id: {real.id}\n".encode()
    assert find(field + b"From: al@a.example\nMessage-ID: <1@a>\n\n") == real
    assert find(b"From: al@a.example\nMessage-ID: <1@a>\n\n") == real
    assert find(field + b"From: al@a.example\nMessage-ID: <2@a>\n\n") is None


def test_only_the_service_can_read_the_files_and_a_deleted_one_is_made_again(tmp_path):
    database = Database(Config(state_dir=tmp_path))
    for _ in range(2):
        add_rows(database, [row("bob@b.example")])
        files = list((tmp_path / "history").iterdir())
        assert [stat.S_IMODE(each.stat().st_mode) for each in files] == [0o600] * 3
        for each in files:
            each.unlink()


@pytest.mark.parametrize("rest", ["@/x?host=/nonexistent", "%zz@/x?host=/nonexistent", "@[/x"])
def test_an_error_never_shows_the_password(rest):
    database = Database(Config(history=HistorySettings(url=f"postgres://me:hunter2{rest}")))
    with pytest.raises(Unavailable, match="cannot use the PostgreSQL") as raised:
        History(database, SITE).page()
    assert "hunter2" not in str(raised.value)
