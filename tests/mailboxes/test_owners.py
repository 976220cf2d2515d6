from pathlib import Path

import pytest

from harness.mailboxes import maildir
from ubefilter.mailboxes.owners import owner_of


@pytest.mark.parametrize(
    ("root", "owner"),
    [
        ("home/alice/Maildir", "alice"),
        ("vmail/example.org/Alice", "alice@example.org"),
        ("vmail/example.org/alice/mail", "alice@example.org"),
        ("vmail/alice@example.org/Maildir", "alice@example.org"),
    ],
)
def test_a_maildir_and_its_folders_belong_to_the_user_in_its_path(tmp_path, root, owner):
    junk = maildir(maildir(tmp_path / root, []) / ".Junk", [])
    assert {owner_of(str(each), tmp_path) for each in (junk, junk.parent)} == {owner}


@pytest.mark.parametrize(
    ("path", "pattern", "owner"),
    [
        ("/var/mail/alice", "/var/mail", "alice"),
        ("/var/mail/alice.may", "/var/mail", "alice.may"),
        ("/var/mail/example.org/alice", "/var/mail", "alice@example.org"),
        ("/var/mail/vhosts/example.org/alice/mailboxes/INBOX", "/var/mail", "alice@example.org"),
        ("/home/alice/mail/Junk", "/home/*/mail/Junk", "alice"),
        ("/export/alice/good", "/export/*/good", "alice"),
        ("/home/alice.may/mail/Junk", "/home/*/*/Junk", "alice.may"),
        ("/home/alice/mail/example.net/bob/mail/Work", "/home/alice/mail", "alice"),
        ("/data/mail/example.org/alice/mail/Junk", "/data/mail", "alice@example.org"),
        ("/export/good/2019.mbox", "/export/good/*", ""),
    ],
)
def test_other_mailboxes_belong_to_a_user_only_if_the_path_tells(path, pattern, owner):
    assert owner_of(path, Path(pattern)) == owner


@pytest.mark.parametrize(
    ("root", "pattern", "owner"),
    [
        ("example.org/a/alice/Maildir", "*/*/*/Maildir", "alice@example.org"),
        ("example.org/3f/alice", "example.org", "alice@example.org"),
        ("example.org/a/l/i/alice-2024.01.02.10.11.12/Maildir", ".", "alice@example.org"),
        ("example.org/homes/alice/Maildir", "*/homes/*/Maildir", "alice@example.org"),
        ("example.org/alice/home/Maildir", "*/*/home/Maildir", "alice@example.org"),
        ("example.org/al/home/Maildir", "*/*/home/Maildir", "al@example.org"),
        ("example.org/alice.may/data", "*/*/data", "alice.may@example.org"),
        ("example.org/alice.may/mail", "*/*/*", "alice.may@example.org"),
        ("example.org/alice/Maildir/.INBOX", "*/*/Maildir", "alice@example.org"),
        ("example.org/mail/Maildir", "*/*/Maildir", "mail@example.org"),
        ("example.org/spam", "*/*", "spam@example.org"),
        ("example.org/postmaster/Maildir", "*/postmaster/Maildir", "postmaster@example.org"),
        ("пример.рф/alice/Maildir", "*/*/Maildir", "alice@xn--e1afmkfd.xn--p1ai"),
        ("home/alice.may/mail", "home/*/mail", "alice.may"),
        ("home/alice.may/Maildir", "home/*/*", "alice.may"),
        ("home/alice.li/mail", "home/*/*", "alice.li"),
        ("export/alice.may/mail", "export/*/*", "alice.may"),
        ("example.org/jo/mail", "*/*/*", "jo@example.org"),
        ("example.org/ada/mail", "example.org/*/*", "ada@example.org"),
        ("example.org/alice.li/mail", "example.org/*/*", "alice.li@example.org"),
        ("example.org/jo/home/Maildir", "example.org/*/home/Maildir", "jo@example.org"),
        ("alpha.example/mail", "*/*", "mail@alpha.example"),
    ],
)
def test_each_layout_of_a_host_tells_the_user_and_the_domain(tmp_path, root, pattern, owner):
    assert owner_of(str(maildir(tmp_path / root, [])), tmp_path / pattern) == owner


def test_a_mailbox_inside_its_customers_maildir_is_its_own_users(tmp_path):
    inner = maildir(maildir(tmp_path / "customer/mail", []) / "example.org/alice", [])
    assert owner_of(str(inner), tmp_path / "*/mail/*/*") == "alice@example.org"


@pytest.mark.parametrize("inbox", ["mailboxes/INBOX", "Maildir/cur", "mail/inbox"])
def test_no_folder_that_a_user_makes_is_another_users(tmp_path, inbox):
    (inbox := tmp_path / "example.org/alice" / inbox).mkdir(parents=True)
    folder = inbox.parent / "example.net/bob/mail/Work"
    assert owner_of(str(folder), tmp_path / "*/*") == "alice@example.org"


@pytest.mark.parametrize(
    ("root", "owner"), [("alice/Maildir", "alice"), ("example.org/alice/mail", "alice@example.org")]
)
def test_a_folder_that_is_named_like_a_domain_holds_no_users(tmp_path, root, owner):
    inner = maildir(maildir(tmp_path / root, []) / "lists.example.net/news", [])
    assert owner_of(str(inner), tmp_path / root / "*/*") == owner


def test_a_login_with_a_dot_keeps_its_mbox_folders_in_the_spool(tmp_path):
    (home := tmp_path / "var/mail/alice.may").mkdir(parents=True)
    (home / "inbox").touch()
    assert owner_of(str(home / "Old/2020"), home.parent) == "alice.may"


def test_folders_beside_the_inbox_belong_to_its_user(tmp_path):
    maildir(tmp_path / "alice/INBOX", [])
    assert owner_of(str(maildir(tmp_path / "alice/Work", [])), tmp_path) == "alice"
