"""What a user's IMAP commands teach the filter, through the files in deploy/dovecot."""

import base64
import re

import pytest

from tests.support.machine import CONFIG
from tests.support.mail import ham, spam
from tests.support.smtp import Client, crlf
from ubefilter.mailboxes.roles import Role, folder_roles

ALICE = "alice@example.org"


@pytest.fixture
def imap(host):
    with host.dovecot.imap(ALICE) as client:
        yield client


def deliver(host, message):
    with Client(host.dovecot.port, "LHLO mx.example.org") as client:
        assert client.send(message).startswith("250")


def quoted(name):
    """RFC 3501's modified UTF-7."""

    def shift(text):
        encoded = base64.b64encode(text[0].encode("utf-16-be"), b"+,")
        return f"&{encoded.decode().rstrip('=')}-"

    return '"' + re.sub(r"[^ -~]+", shift, name) + '"'


def move(imap, source, target, command="MOVE"):
    imap.create(quoted(target))
    imap.select(quoted(source))
    assert imap.uid(command, "1:*", quoted(target))[0] == "OK"


def handed_in(host):
    files = sorted(host.path("/var/lib/ubefilter/incoming").iterdir())
    return [path.suffix[1:] for path in files]


def test_a_move_into_junk_is_spam_and_a_move_back_is_ham(host, imap):
    deliver(host, spam(1))
    move(imap, "INBOX", "Junk")
    assert handed_in(host) == ["spam"]
    move(imap, "Junk", "INBOX")
    assert handed_in(host) == ["spam", "ham"]
    # The store has taken both in as this one message, and the later label stands.
    learned = host.run("ubefilter", "learn", "--ham", stdin=spam(1).decode())
    assert learned.stdout == "ham: 1 already known\n"


def test_each_of_several_copied_messages_is_a_correction(host, imap):
    for number in range(2):
        deliver(host, spam(number))
    move(imap, "INBOX", "Junk", "COPY")
    assert handed_in(host) == ["spam", "spam"]


def test_the_filters_own_verdict_and_an_upload_are_no_corrections(host, imap):
    deliver(host, b"X-Spam-Flag: YES\n" + spam(1))
    assert imap.append("Junk", None, None, crlf(spam(2)))[0] == "OK"
    assert len(host.dovecot.messages(ALICE, "Junk")) == 2
    assert handed_in(host) == []


def test_dovecot_lda_which_runs_without_root_files_spam_too(host):
    as_user = ("setpriv", "--reuid=vmail", "--regid=vmail", "--clear-groups")
    lda = ("/usr/lib/dovecot/dovecot-lda", "-c", host.dovecot.config, "-o", "log_path=/dev/null")
    env = {"HOME": str(host.dovecot.maildir(ALICE).parent), "USER": "vmail"}
    host.run(*as_user, *lda, stdin=f"X-Spam-Flag: YES\n{spam(1).decode()}", env=env)
    assert len(host.dovecot.messages(ALICE, "Junk")) == 1


def test_deleting_spam_or_sorting_it_among_spam_is_no_correction(host, imap):
    deliver(host, b"X-Spam-Flag: YES\n" + spam(1))
    targets = ["Trash", "TRASH", "Trash.Old", "INBOX.Trash", "Deleted Items", "Deleted Messages"]
    targets += ["Gelöschte Elemente", "Éléments supprimés", "Корзина", "ゴミ箱"]
    targets += ["Spam", "Junk.2026", "Junk E-mail", "spam-2025"]
    for target in targets:
        assert folder_roles(f".{target}") & {Role.TRASH, Role.JUNK}, "training agrees"
        move(imap, "Junk", target, "COPY")
        assert handed_in(host) == [], target


def test_a_folder_that_only_resembles_trash_holds_good_mail(host, imap):
    deliver(host, b"X-Spam-Flag: YES\n" + ham(1))
    move(imap, "Junk", "Cabin.Binder")
    assert handed_in(host) == ["ham"]


def test_moves_between_other_folders_are_no_corrections(host, imap):
    deliver(host, ham(1))
    move(imap, "INBOX", "Work")
    move(imap, "Work", "Trash")
    assert handed_in(host) == []


def test_a_move_succeeds_even_if_learn_fails(host, imap):
    deliver(host, spam(1))
    host.path(CONFIG).write_text("not TOML")
    move(imap, "INBOX", "Junk")
    assert [len(host.dovecot.messages(ALICE, box)) for box in ("INBOX", "Junk")] == [0, 1]
    assert handed_in(host) == []


def test_mail_users_can_read_neither_the_store_nor_the_drop_folder(host):
    host.run("ubefilter", "learn", "--spam", stdin=spam(1).decode())
    mail_user = ("setpriv", "--reuid=vmail", "--regid=vmail", "--groups=ubefilter-learn")
    for command in (("cat", "corrections.sqlite"), ("ls", "incoming"), ("ls", "")):
        done = host.run(*mail_user, command[0], f"/var/lib/ubefilter/{command[1]}", check=False)
        assert "Permission denied" in done.stderr
