"""Pull-back on real Dovecot. What depends on doveadm's version runs on 2.3 and 2.4."""

import socket
import threading
from contextlib import suppress

import pytest
from msgspec.structs import replace

from harness.cli import only_error, ubefilter
from harness.dovecot import Dovecot, Dovecot24
from harness.mail import campaign, ham
from ubefilter.config.pull_back import PullBackSettings
from ubefilter.dovecot.mover import Mover
from ubefilter.dovecot.mover_socket import RemoteMover, serve
from ubefilter.errors import UbefilterError
from ubefilter.history.scope import SITE, Scope
from ubefilter.mailboxes.identity import identity
from ubefilter.pullback.actions import Actions, Gone
from ubefilter.pullback.reported import follow
from ubefilter.state.store.change import Label
from ubefilter.state.store.store import open_store, read_corrections, record

ANNA, BERT, CLEO = (f"{name}@alpha.example" for name in ("anna", "bert", "cleo"))
DORA = "dora@beta.example"


def taught(site):
    return [(each.identity, each.is_spam) for each in read_corrections(site.config)]


def pull_back(site, id, scope=SITE):
    actions = Actions(site.database, scope)
    return actions.pull_back(actions.preview(id))


def test_the_command_shows_moves_teaches_and_undoes(each_site, tmp_path):
    site = each_site
    (tmp_path / "site.toml").write_text(f'state_dir = "{site.config.state_dir}"')

    def run(*args):
        done = ubefilter("pull-back", *args, "--config", tmp_path / "site.toml")
        assert done.returncode == 0, done.stderr
        return done.stdout

    first = site.deliver(campaign(1), ANNA)
    second = site.deliver(campaign(2).replace(b"secretary@", b"chair@"), BERT, DORA, to=("all@x",))
    site.move(BERT, "INBOX", "Work")
    site.deliver(campaign(3), CLEO)
    site.move(CLEO, "INBOX", "Trash")
    site.deliver(ham(1), ANNA)

    shown = run(first, "--dry-run")
    assert "Would move 3 copies" in shown and f"{BERT}  Work  unread  {second}" in shown
    assert (site.held(), taught(site)) == ("", [])

    assert "Moved 3 copies" in run(first)
    assert (site.held(), site.held("INBOX"), site.held("Trash")) == ("abd", "a", "c")
    assert taught(site) == [(identity(campaign(1)), True)]
    with open_store(site.config) as store:
        noted = {row[:2] for row in store.connection.execute("SELECT * FROM own_moves")}
    junked = (
        (raw, user) for user in (ANNA, BERT, DORA) for raw in site.dovecot.messages(user, "Junk")
    )
    assert noted == {(identity(raw), user) for raw, user in junked}
    assert not site.dovecot.doveadm("search", "-A", "seen")
    journal = (site.config.state_dir / "pull-backs/moves.json").read_text()
    assert "bert" not in journal and "Work" not in journal

    site.move(DORA, "Junk", "Trash")
    assert "Moved 2 copies back" in run(second, "--undo")
    assert (site.held(), site.held("INBOX"), site.held("Work")) == ("", "aa", "b")
    assert (site.held("Trash"), taught(site)) == ("cd", [])
    again = ubefilter("pull-back", first, "--undo", "--config", tmp_path / "site.toml")
    assert "has not been pulled back" in only_error(again)


def test_undo_leaves_in_junk_what_was_there_before(site):
    id = site.deliver(campaign(1), ANNA, BERT)
    site.move(BERT, "INBOX", "Junk")
    assert [each.mailbox for each in pull_back(site, id)] == [ANNA]
    assert pull_back(site, id) == []
    actions = Actions(site.database, SITE)
    actions.undo(actions.preview_undo(id))
    assert (site.held(), site.held("INBOX")) == ("b", "a")


def test_the_mail_that_a_phish_imitates_and_a_colleagues_forward_stay(site):
    id = site.deliver(campaign(1), ANNA, standing="dmarc_fail")
    real = site.deliver(campaign(2), BERT, standing="stranger")
    friend = campaign(3).replace(b"secretary@symposia", b"pat@friends")
    forward = site.deliver(friend, CLEO, standing="correspondent")
    # Other mail, whose Message-ID the spam has taken.
    site.deliver(ham(1).replace(b"Message-ID:", b"Message-ID: <1@symposia.example>\nX:"), DORA)
    preview = Actions(site.database, SITE).preview(id)
    assert [each.mailbox for each in preview.to_move] == [ANNA]
    assert {row.id for row in preview.spared} == {real, forward}


def test_a_hijacked_accounts_scam_is_found_without_an_id_and_its_other_mail_stays(site):
    outgoing = {"has_id": False, "reason": "authenticated", "sketch": b"", "subject": ""}
    scams = [campaign(n).replace(b"secretary@symposia", b"cleo@alpha") for n in (1, 2)]
    id = site.deliver(scams[0], ANNA, CLEO, to=(ANNA,), **outgoing)
    site.move(CLEO, "INBOX", "Sent")
    site.deliver(scams[1], DORA, **outgoing)
    site.deliver(f"From: {CLEO}\n".encode() + ham(1).partition(b"\n")[2], BERT, **outgoing)
    pull_back(site, id)
    assert (site.held(), site.held("Sent"), site.held("INBOX")) == ("ad", "c", "b")


def test_a_text_that_a_user_put_in_a_copys_place_is_not_taught(site):
    id = site.deliver(campaign(1), BERT)
    header = f"X-Ubefilter-Id: {id}\n".encode() + campaign(1).partition(b"\n\n")[0]
    site.dovecot.deliver(header + b"\n\n" + ham(1).partition(b"\n\n")[2], ANNA)
    pull_back(site, id)
    assert taught(site) == [(identity(campaign(1)), True)]


def test_a_message_id_and_a_folder_that_look_like_options_stay_text(each_site):
    raw = campaign(1).replace(b"<1@symposia.example>", b"-A")
    id = each_site.deliver(raw, ANNA, has_id=False)
    each_site.move(ANNA, "INBOX", "-A")
    assert len(pull_back(each_site, id)) == 1
    actions = Actions(each_site.database, SITE)
    actions.undo(actions.preview_undo(id))
    assert each_site.held("-A") == "a"


@pytest.fixture
def remote(tmp_path):
    def run():
        with suppress(OSError):
            serve(listener)

    with socket.create_server(str(tmp_path / "socket"), family=socket.AF_UNIX) as listener:
        (thread := threading.Thread(target=run)).start()
        yield RemoteMover(tmp_path / "socket")
        listener.shutdown(socket.SHUT_RDWR)
    thread.join()


def test_through_the_helper_a_role_reads_and_moves_only_its_own_mail(each_site, remote):
    site, raw = each_site, campaign(1) + "Grüße\n".encode("latin1")
    id, doras = site.deliver(raw, ANNA, BERT, DORA), site.deliver(campaign(2), DORA)
    anna = Actions(site.database, Scope(ANNA, user=ANNA), remote)
    assert anna.fetch(id).replace(b"\r", b"").endswith(raw)
    assert [each.mailbox for each in anna.move_to_junk(id)] == [ANNA]
    assert site.held() == "a"
    with pytest.raises(Gone, match="history has no message"):
        anna.fetch(doras)
    assert [each.mailbox for each in anna.bring_back(id)] == [ANNA]

    boss = Actions(site.database, Scope("boss", domain="alpha.example"), remote)
    boss.pull_back(boss.preview(id))
    assert site.held() == "ab"
    site.dovecot.doveadm("expunge", "-u", ANNA, "mailbox", "Junk", "all")
    with pytest.raises(Gone, match="in no mailbox"):
        anna.fetch(id)


def test_the_helper_touches_no_mail_but_that_whose_id_it_is_given(site, remote):
    id = site.deliver(campaign(1), ANNA)
    (copy,) = remote.find([ANNA], [id], [], 0).copies
    assert remote.find([ANNA], [id[:12]], ["@"], 0).copies == []
    guessed = replace(copy, id="0" * 24)
    assert (remote.fetch(guessed), remote.to_junk([guessed], False), site.held()) == (None, [], "")
    with pytest.raises(UbefilterError, match="not one user"):
        remote.fetch(replace(copy, user="*"))
    with pytest.raises(UbefilterError, match="no such call"):
        remote._ask(bytes, "_run", "expunge")


@pytest.mark.parametrize("kind", [Dovecot, Dovecot24])
def test_the_marked_junk_is_made_public_mail_stays_and_a_bad_user_stops_no_other(kind, monkeypatch):
    public = "location = maildir:~/all" if kind is Dovecot else "mail_path = ~/all"
    namespaces = (
        "namespace own {\ninbox = yes\nprefix = INBOX.\nmailbox Dross {\nspecial_use = \\Junk\n}\n}"
        f"\nnamespace all {{\ntype = public\nprefix = All.\n{public}\n}}\n"
    )
    with kind([ANNA], namespaces=namespaces) as dovecot:
        monkeypatch.setenv("PATH", dovecot.path_with_doveadm())
        with (dovecot.folder / "users").open("a") as users:
            users.write("root:x:1:1::/nonexistent::\n")
        raw, mover = b"X-Ubefilter-Id: a1\n" + campaign(1), Mover()
        dovecot.deliver(raw, ANNA)
        dovecot.doveadm("mailbox", "create", "-u", ANNA, "All.News")
        dovecot.doveadm("save", "-u", ANNA, "-m", "All.News", stdin=raw)
        found = mover.find(["root", "unknown@alpha.example", ANNA], ["a1"], [], 0)
        assert (mover.to_junk(found.copies, True), list(found.faults)) == ([], ["root"])
        for folder, count in (("INBOX", 0), ("INBOX.Dross", 1), ("All.News", 1)):
            assert dovecot.doveadm("search", "-u", ANNA, "mailbox", folder).count("\n") == count


@pytest.fixture
def wave(site):
    """Anna and Bert each got a copy, which the test has them report. Cleo's lies unread."""
    for number, user in enumerate((ANNA, BERT)):
        site.deliver(campaign(number), user)
        site.move(user, "INBOX", "Trash")
    return site.deliver(campaign(2), CLEO)


def report(site, *users, label=Label.SPAM):
    for user in users:
        record(site.config, label, site.dovecot.messages(user, "Trash"), user)


def test_unread_copies_follow_once_two_users_agree_and_an_undo_lasts(site, wave):
    site.deliver(campaign(3), DORA)
    site.dovecot.doveadm("flags", "add", "-u", DORA, "\\Seen", "mailbox", "INBOX")
    site.deliver(campaign(4), DORA, age=49 * 3600)
    site.deliver(campaign(5), DORA, standing="stranger")
    site.deliver(campaign(6), DORA, reason="allowed_sender")
    site.deliver(ham(1), DORA)
    report(site, ANNA)
    assert follow(site.config) == ([], [])
    report(site, BERT)
    assert follow(replace(site.config, pull_back=PullBackSettings(automatic=False))) == ([], [])
    assert len(follow(site.config, dry_run=True)[0]) == 1
    assert site.held() == ""
    follow(site.config)
    assert site.held() == "c"

    site.deliver(campaign(7), ANNA)
    follow(site.config)
    assert site.held() == "ac"

    actions = Actions(site.database, SITE)
    assert len(actions.undo(actions.preview_undo(wave))) == 2
    site.deliver(campaign(8), BERT)
    assert (follow(site.config), site.held()) == (([], []), "")


def test_spam_under_a_good_messages_header_does_not_move_that_message(site):
    id = site.deliver(ham(1), CLEO)
    header = f"X-Ubefilter-Id: {id}\n".encode() + ham(1).partition(b"\n\n")[0]
    record(site.config, Label.SPAM, [header + b"\n\n" + campaign(1).partition(b"\n\n")[2]])
    assert follow(site.config) == ([], [])


def test_a_quick_run_by_root_moves_the_wave_that_the_admin_taught(site, wave, tmp_path):
    (config := tmp_path / "site.toml").write_text(f'state_dir = "{site.config.state_dir}"')
    record(site.config, Label.SPAM, [campaign(0)])
    done = ubefilter("retrain", "--quick", "--config", config)
    assert site.held() == "c", done.stderr
