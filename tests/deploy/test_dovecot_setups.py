"""`ubefilter dovecot` on the many ways to set up a real Dovecot. None may stop working."""

import os
import re
import shutil
import time

import pytest

from harness.dovecot import NAMESPACE, Dovecot, Dovecot24
from harness.mail import ham, spam
from ubefilter.state.store.speakers import MAIL_ACCOUNTS, is_trusted

ALICE, BOB = "alice@example.org", "bob@example.org"
FLAG = b"X-Spam-Flag: YES\n"


def conf(text):
    """Dovecot wants each setting and each brace on a line of its own."""
    return re.sub(r" \}", "\n}", re.sub(r"; |(?<=\{) ", "\n", text)) + "\n"


MARKED = r"special_use = \Junk"
SETUPS = {
    "2.3, no namespace, few extensions, IMAP without root": (
        Dovecot,
        "plugin { sieve_extensions = vacation }; service imap { user = vmail }",
        "Junk",
    ),
    "2.4, no namespace, few extensions": (Dovecot24, "sieve_extensions = vacation", "Junk"),
    "2.3, unnamed namespaces": (
        Dovecot,
        "namespace { type = public; prefix = All.; separator = .; location = maildir:/tmp/none };"
        " namespace { inbox = yes; prefix = INBOX.; separator = .;"
        f' mailbox "Junk Mail" {{ {MARKED} }} }}',
        "INBOX.Junk Mail",
    ),
    "2.3, the inbox in a hidden mbox": (
        Dovecot,
        'namespace old { inbox = yes; hidden = yes; list = no; prefix = "#mbox/"; separator = /;'
        ' location = mbox:~/mail }; namespace "the rest" { separator = / }',
        "Junk",
    ),
    "2.4, a mailbox outside any namespace": (Dovecot24, f"mailbox Spam {{ {MARKED} }}", "Spam"),
    "2.4, the same beside namespaces": (
        Dovecot24,
        f"mailbox Spam {{ {MARKED} }}; namespace own {{ inbox = yes }};"
        " namespace all { type = public; prefix = All.; mail_path = ~/all }",
        "Spam",
    ),
    "2.4, a name apart from the label, marks as a list": (
        Dovecot24,
        "namespace own { inbox = yes; prefix = INBOX/; separator = /;"
        r" mailbox Junk { special_use { \Junk = no } };"
        r" mailbox junk2 { name = Müll; special_use { \Junk = yes } } }",
        "INBOX/Müll",
    ),
    "2.4, a group of defaults": (Dovecot24, "@mailbox_defaults = english", "Junk"),
    "2.4, the group's Junk renamed": (
        Dovecot24,
        "@mailbox_defaults = english; mailbox Junk { name = Spam; auto = create }",
        "Spam",
    ),
    "2.4, the same inside a namespace": (
        Dovecot24,
        "namespace inbox { inbox = yes; @mailbox_defaults = english;"
        " mailbox Junk { name = Spam } }",
        "Spam",
    ),
    "2.4, the mark and the name in two blocks": (
        Dovecot24,
        f"mailbox bad {{ {MARKED} }};"
        " namespace own { inbox = yes; mailbox bad { name = Dross } }",
        "Dross",
    ),
    "2.4, Junk renamed, with no mark": (Dovecot24, "mailbox Junk { name = Spam }", "Spam"),
}


def counts(dovecot):
    """Of each folder that the user has, but for public ones."""
    names = [x for x in dovecot.doveadm("mailbox", "list", "-u", ALICE).splitlines() if x != "All"]
    return {x: dovecot.doveadm("search", "-u", ALICE, "mailbox", x).count("\n") for x in names}


def check_it_works(dovecot, junk):
    """Mail is delivered, spam is filed into the one Junk folder, and a move is handed in."""
    dovecot.deliver(ham(1))
    dovecot.deliver(FLAG + spam(1))
    assert counts(dovecot) == {"INBOX": 1, junk: 1}
    encoded = '"' + dovecot.doveadm("mailbox", "mutf7", junk).strip() + '"'
    with dovecot.imap(ALICE) as imap:
        assert any(encoded.strip('"').encode() in each for each in imap.lsub()[1])
        imap.select("INBOX")
        assert imap.uid("MOVE", "1:*", encoded)[0] == "OK"
    assert dovecot.dropped() == ["spam.copy"]


def made(kind, settings):
    dovecot = kind(users=[ALICE], namespaces=conf(settings))
    dovecot.make_site()
    return dovecot


@pytest.mark.parametrize(("kind", "settings", "junk"), SETUPS.values(), ids=SETUPS)
def test_each_form_of_namespace_and_folder_works_and_has_one_junk_folder(kind, settings, junk):
    with made(kind, settings) as dovecot:
        assert "warning" not in dovecot.include_ours()
        check_it_works(dovecot, junk)
        assert not re.findall(r"(?:Error|Fatal|Panic):.*", dovecot.log())


@pytest.mark.parametrize("kind", [Dovecot, Dovecot24])
def test_users_without_a_home_still_get_mail_and_the_others_keep_theirs(kind):
    dovecot = kind()
    dovecot.make_site()
    with dovecot:
        homes, users = dovecot.folder / "home", dovecot.folder / "users"
        text = re.sub(r"(?m) home=\S+|^mail_home.*", "", dovecot.config.read_text())
        dovecot.config.write_text(text)
        own_mail = "userdb_mail=maildir:" if kind is Dovecot else "userdb_mail_path="
        users.write_text(
            f"{ALICE}:{{PLAIN}}test::::::{own_mail}{dovecot.maildir(ALICE)}\n"
            f"{BOB}:{{PLAIN}}test::::{homes / BOB}::\n"
        )
        dovecot.include_ours()
        for user in (ALICE, BOB):
            dovecot.deliver(FLAG + spam(1), user)
            assert len(dovecot.messages(user, "Junk")) == 1
        with dovecot.imap(ALICE) as imap:
            imap.select("Junk")
            assert imap.uid("MOVE", "1:*", "INBOX")[0] == "OK"
        assert dovecot.dropped() == ["ham.copy"]
        (homes / BOB / ".dovecot.sieve").write_text('require "fileinto"; fileinto "Trash";')
        # As Postfix's mailbox_command runs it, with no look-up.
        lda = (
            "/usr/lib/dovecot/dovecot-lda",
            "-c",
            str(dovecot.config),
            "-o",
            "log_path=/dev/null",
        )
        as_bob = ("setpriv", "--reuid=vmail", "--regid=vmail", "--clear-groups", "env", "USER=bob")
        dovecot.run(*as_bob, f"HOME={homes / BOB}", *lda, stdin=ham(1))
        assert len(dovecot.messages(BOB, "Trash")) == 1


@pytest.mark.parametrize(
    ("kind", "uids", "trusted"),
    [
        (Dovecot, (61001, 61002), [True, False, False]),
        (Dovecot24, (61001, 61001), [True, True, True]),
    ],
    ids=["an account each", "one account for all"],
)
def test_an_account_from_the_user_database_speaks_for_the_users_that_it_has(kind, uids, trusted):
    dovecot = kind()
    site = dovecot.make_site()
    with dovecot:
        text = re.sub(r"(?m)uid=vmail |^mail_uid.*", "", dovecot.config.read_text())
        dovecot.config.write_text(text)
        lines = (
            f"{u}:{{PLAIN}}test:{uid}:::::\n" for u, uid in zip((ALICE, BOB), uids, strict=True)
        )
        (dovecot.folder / "users").write_text("".join(lines))
        dovecot.reload()
        dovecot.include_ours()
        assert [is_trusted(61001, x, site) for x in (ALICE, BOB, "new@example.org")] == trusted
        assert "alice" not in (site / MAIL_ACCOUNTS).read_text()
        (site / MAIL_ACCOUNTS).unlink()
        assert "accounts that are new" in dovecot.ubefilter("doctor")


OWN_SIEVE = {
    Dovecot: "protocol lmtp { mail_plugins = sieve }; protocol lda { mail_plugins = sieve };"
    " plugin { sieve_before = OWN/before.sieve; sieve_after = OWN/after.sieve;"
    " sieve_plugins = sieve_extprograms; sieve_global_extensions = +vnd.dovecot.pipe +editheader;"
    " sieve_pipe_bin_dir = OWN; imapsieve_mailbox1_name = Dross;"
    " imapsieve_mailbox1_before = file:OWN/report.sieve }",
    Dovecot24: "protocol lmtp { mail_plugins = sieve }; protocol lda { mail_plugins = sieve };"
    " sieve_script one { type = before; path = OWN/before.sieve };"
    " sieve_script two { type = after; path = OWN/after.sieve };"
    " sieve_plugins = sieve_extprograms; sieve_global_extensions = vnd.dovecot.pipe editheader;"
    " sieve_pipe_bin_dir = OWN; mailbox Dross {"
    " sieve_script three { type = before; cause = copy; path = OWN/report.sieve } }",
}


@pytest.mark.parametrize("kind", OWN_SIEVE)
def test_the_sites_own_scripts_programs_and_spam_folder_go_on_working(kind):
    dovecot = made(kind, "")
    own = dovecot.make_folder("own", "vmail")
    dovecot.namespaces = conf(OWN_SIEVE[kind].replace("OWN", str(own)))
    for name, text in {
        "before.sieve": 'require "editheader"; addheader "X-Own" "yes";',
        "after.sieve": 'require ["fileinto", "mailbox"];'
        ' if exists "X-Spam-Flag" { fileinto :create "Dross"; }',
        "report.sieve": 'require ["vnd.dovecot.pipe", "copy"]; pipe :copy "report";',
        "report": f"#!/bin/sh\ngrep X-Own >>{own}/reported\n",
    }.items():
        (own / name).write_text(text)
        (own / name).chmod(0o755)
    with dovecot:
        assert "warning" not in dovecot.include_ours()
        assert not (own / "reported").exists(), "the trial ran the site's program"
        check_it_works(dovecot, "Dross")
        assert (own / "reported").read_text().split() == ["X-Own:", "yes"]


def test_doctor_names_the_file_of_the_last_release_that_stops_imap_and_the_command_mends_it():
    with made(Dovecot, "") as dovecot:
        dovecot.include_ours()
        ours = dovecot.folder / "ubefilter/ubefilter.conf"
        ours.write_text(ours.read_text().replace("inbox = yes", ""))
        os.utime(ours, (time.time() + 9,) * 2)
        said = dovecot.ubefilter("doctor")
        assert re.search(r"failed +dovecot +ubefilter's settings .*inbox=yes", said)
        assert re.search(r"warning +dovecot +it has not read the last change", said)
        dovecot.include_ours()
        check_it_works(dovecot, "Junk")


def test_doctor_sees_that_a_dovecot_2_4_is_running_with_the_settings():
    with made(Dovecot24, "") as dovecot:
        dovecot.include_ours()
        assert re.findall(r"(\w+) +dovecot  ", dovecot.ubefilter("doctor")) == ["ok"]


@pytest.mark.parametrize("kind", [Dovecot, Dovecot24])
def test_nothing_is_written_if_dovecot_works_without_the_files_and_not_with_them(kind):
    dovecot = kind(namespaces=NAMESPACE)
    dovecot.make_site()
    # As if dovecot-sieve were not installed.
    modules = dovecot.folder / "modules"
    shutil.copytree(
        dovecot.tree / "usr/lib/dovecot/modules",
        modules,
        symlinks=True,
        ignore=shutil.ignore_patterns("*sieve*"),
    )
    dovecot.conf.append(f"mail_plugin_dir = {modules}")
    with dovecot:
        said = dovecot.ubefilter("dovecot", "--out", dovecot.folder / "ubefilter")
        assert re.match(r"error: the files were not written.*sieve.*\n.*\nexit 1", said)
        assert not list((dovecot.folder / "ubefilter").iterdir())
