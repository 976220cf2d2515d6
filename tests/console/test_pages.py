"""What each page shows, and what its buttons do."""

import re
import time
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from harness.console import ANNA, BEN, CARA, Console, text
from harness.mail import spam
from harness.models import tiny_model
from ubefilter import demo
from ubefilter.console.strictness import Hull
from ubefilter.history.losses import leave_lost, note_lost
from ubefilter.history.messages import add_rows
from ubefilter.history.preferences import Preferences
from ubefilter.history.rows import facts_of, make_row, new_id
from ubefilter.history.scope import SITE
from ubefilter.message.mail import Envelope, Mail
from ubefilter.outbound.database import connect, database_path
from ubefilter.outbound.logins import stops
from ubefilter.policy.evidence import Evidence
from ubefilter.state.last_run import note_run
from ubefilter.state.store.store import open_store
from ubefilter.state.versions import ModelVersions


def reports(console):
    with open_store(console.config) as store:
        return store.rows(tuple[str, bool], "SELECT user, is_spam FROM corrections")


def test_not_spam_brings_back_the_users_own_copy_and_spam_reverses_that(console):
    row, anna = console.receive(ANNA, BEN, action="tag"), console.visitor("user")
    assert "came back from Junk" in text(anna.post(f"/history/{row.id}/not-spam"))
    assert (console.folders(row), reports(console)) == (
        {ANNA: "INBOX", BEN: "Junk"},
        [(ANNA, False)],
    )
    assert "Marked as not spam" in text(anna.get("/history"))
    anna.post(f"/history/{row.id}/spam")
    assert (console.folders(row), reports(console)) == ({ANNA: "Junk", BEN: "Junk"}, [(ANNA, True)])
    assert f"{ANNA} marked a message as spam" in text(console.visitor("domain").get("/changes"))


def test_a_message_that_can_no_longer_be_had_says_so_and_teaches_nothing(console):
    deleted = console.receive(ANNA, action="tag", is_kept=False)
    refused, anna = console.receive(ANNA, action="reject", is_kept=False), console.visitor("user")
    for response in (
        anna.get(f"/history/{deleted.id}/copies"),
        anna.post(f"/history/{deleted.id}/not-spam"),
        anna.get(f"/history/{refused.id}"),
        anna.get(f"/history/{'0' * 24}"),
    ):
        assert "can no longer be had" in text(response)
    assert reports(console) == []


def test_allowing_or_blocking_a_sender_lists_it_and_moves_that_owners_copy(console):
    row, boss = console.receive(ANNA, BEN, CARA, action="tag"), console.visitor("domain")
    lists = Preferences(console.database, SITE).of
    assert "no effect yet" in text(boss.post(f"/history/{row.id}/allow", owner=BEN))
    assert console.folders(row) == {ANNA: "Junk", BEN: "INBOX", CARA: "Junk"}
    boss.post(f"/history/{row.id}/block", owner="@a.example")
    assert set(console.folders(row).values()) == {"Junk"}
    assert lists(BEN).allow == lists("@a.example").block == (row.author,)
    boss.post("/senders/unlist", owner=BEN, sender=row.author)
    console.visitor("user").post("/senders/block", sender=" Spam.Example ")
    assert (lists(BEN).allow, lists(ANNA).block) == ((), ("spam.example",))


def test_a_pull_back_is_shown_first_stays_in_the_domain_and_can_be_undone(console):
    rows = [console.receive(each, raw=spam(1)) for each in (ANNA, BEN, CARA)]
    boss, path = console.visitor("domain"), f"/history/{rows[0].id}"

    def folders():
        return [folder for row in rows for folder in console.folders(row).values()]

    assert "2 copies would move to Junk" in text(boss.get(f"{path}/pull-back"))
    assert folders() == ["INBOX"] * 3
    assert "Undo the move" in text(boss.post(f"{path}/pull-back"))
    assert (folders(), reports(console)) == (["Junk", "Junk", "INBOX"], [("@a.example", True)])
    boss.post(f"{path}/undo")
    assert (folders(), reports(console)) == (["INBOX"] * 3, [])


def test_a_search_by_subject_alone_covers_a_week_and_offers_the_rest(console):
    console.receive(ANNA, subject="Old parcel", age=10 * 86400)
    for number in range(51):
        console.receive(BEN, subject=f"New {number}.", is_kept=False)
    admin = console.visitor("site")
    assert "Search all 30 days" in text(admin.get("/history", subject="parcel"))
    for more in ({"days": "all"}, {"to": ANNA}, {"from": "far.example"}):
        assert "Old parcel" in text(admin.get("/history", subject="PARCEL", **more))
    first = admin.get("/history", to=BEN)
    older = re.search(r'rel="next" href="(.*?)"', first.text)[1].replace("&amp;", "&")
    assert [len(re.findall(r"New \d+\.", text(x))) for x in (first, admin.get(older))] == [50, 1]


def test_the_overview_names_what_needs_attention_to_those_who_can_act(console):
    note_lost(console.database, 5)
    leave_lost(console.config, 2)
    note_run(console.config, "full", "error", "the disk is full.", needs_admin=True)
    with closing(connect(database_path(console.config.state_dir))) as outbound:
        stop = (ANNA, time.time())
        outbound.execute("INSERT INTO stops VALUES (?, ?, 'spam', '', 1, 1, NULL)", stop)
    alarms = (f"{ANNA} is stopped", "lost 7 of its rows", "the disk is full")
    for role, count in (("site", 3), ("domain", 1), ("user", 0)):
        shown = text(console.visitor(role).get("/"))
        assert tuple(each for each in alarms if each in shown) == alarms[:count]
    herself = console.visitor("domain", who=ANNA)
    assert herself.post("/logins/release", login=ANNA).status_code == 403
    console.visitor("domain").post("/logins/release", login=ANNA)
    assert stops(console.config) == []


def test_the_overview_counts_the_roles_mail_and_sets_reports_beside_the_promise(tmp_path):
    (tmp_path / "tiny.model").write_bytes(tiny_model(1))
    console = Console(tmp_path, model=tmp_path / "tiny.model")
    wrong = [console.receive(ANNA, action="tag", age=1) for _ in range(4)]
    for recipient in (*[BEN] * 6, CARA):
        console.receive(recipient, age=1)
    console.receive(BEN, reason="authenticated", age=1)
    boss = console.visitor("domain")
    assert "Nothing needs attention" in text(boss.get("/"))
    for row in (*wrong, console.receive(ANNA, age=1)):  # The last was no error.
        console.visitor("user").post(f"/history/{row.id}/not-spam")
    shown = text(boss.get("/"))
    assert "Delivered 7 Junk 4 Refused 0" in shown
    assert "4 reported Promised: about 0 (0 to 1) of 11 good" in shown
    assert "more errors than were promised" in shown
    assert "4 reported" not in text(console.visitor("user", name=CARA).get("/"))


def test_the_slider_foretells_the_verdicts_that_saving_then_gives(console):
    judge, envelope = console.app.extensions["site"].judge(), Envelope(recipients=(ANNA,))
    kinds = tomllib.loads((Path(demo.__file__).parent / "traffic.toml").read_text())
    mail = [
        "From: {1}\nSubject: {2}\n\n{3}".format(*x).encode() for x in kinds["good"] + kinds["spam"]
    ]

    def judged():
        evidence = [Evidence(judge, Mail(raw, envelope)) for raw in mail]
        pairs = [(each, judge.decide(each)) for each in evidence]
        return [make_row(new_id(time.time()), v, envelope, facts_of(e, v)) for e, v in pairs]

    add_rows(console.database, before := judged())
    anna, preferences = console.visitor("user"), Preferences(console.database, SITE)
    hull, total = Hull(judge, preferences, ANNA), 0
    for step in (0, len(hull.steps) - 1):
        page = anna.get("/strictness", step=step)
        assert preferences.of(ANNA).cost_ratio is None
        if ratio := re.search(r'name="ratio" value="(.*?)"', page.text):
            anna.post("/strictness", ratio=ratio[1])
        assert Hull(judge, preferences, ANNA).in_force.tag == hull.steps[step].vertex
        changed = [
            old.id for old, new in zip(before, judged(), strict=True) if old.action != new.action
        ]
        assert [row.id for row in hull.changed(hull.steps[step], before)] == changed
        assert not changed or f"{len(changed)} of the last {len(mail)} messages would" in text(page)
        assert len(re.findall(r"of 10,000 It could be [\d,]+ to", text(page))) == 2
        total += len(changed)
        anna.post("/strictness", reset=1)
    assert total


def test_a_message_shows_its_traits_in_sentences_that_quote_none_of_its_text(console):
    raw = b"From: <a@b1234.example>\nSubject: Hello\n\nYour account will be suspended. Urgent!"
    judge, envelope = console.app.extensions["site"].judge(), Envelope(recipients=(ANNA,))
    verdict = judge.decide(evidence := Evidence(judge, Mail(raw, envelope)))
    row = make_row(new_id(time.time()), verdict, envelope, facts_of(evidence, verdict))
    add_rows(console.database, [row])
    shown = text(console.visitor("user").get(f"/history/{row.id}"))
    assert "It has wording typical of threats." in shown
    assert "Its wording" in shown
    assert len(dict(row.words)) == len(row.words)
    assert "suspended" not in repr(row)


def test_the_sites_strictness_is_only_shown_as_a_line_for_the_configuration(console):
    admin = console.visitor("site")
    assert "[costs] cost_ratio = " in text(admin.get("/strictness", step=99))
    assert "in the configuration file" in text(admin.post("/strictness", ratio=5))
    assert Preferences(console.database, SITE).owners() == []


def test_a_rollback_goes_one_step_however_often_it_is_clicked_and_can_be_taken_back(console):
    versions, admin = ModelVersions(console.config), console.visitor("site")
    ids = [versions.store(tiny_model(n), "trained", b"report") for n in range(3)]
    for id in ids:
        versions.activate(id, "promoted")
    for _ in range(2):
        page = admin.post("/models/rollback", active=ids[2])
    assert (versions.active(), versions.is_paused()) == (ids[1], True)
    assert f"own model {ids[1]}" in text(page)
    admin.post(f"/models/{ids[2]}/activate")
    assert (versions.active(), versions.is_paused()) == (ids[2], False)
    versions.path(ids[2]).write_bytes(b"damaged")
    assert "Roll back" in text(admin.get("/models"))


@pytest.mark.parametrize("path", ["/", "/history", "/strictness", "/changes"])
def test_a_failing_database_is_explained_and_only_the_admin_sees_its_path(console, path):
    (console.config.state_dir / "history").mkdir()
    (console.config.state_dir / "history/history.sqlite").write_bytes(b"no database" * 100)
    assert "history.sqlite" in text(console.visitor("site").get(path, owner=ANNA))
    shown = text(console.visitor("user").get(path))
    assert "tell your admin" in shown
    assert "history.sqlite" not in shown
