"""Postfix's settings, read by a real postconf. No Postfix runs."""

import os
import socket

import pytest

from harness.packages import CHECKOUT
from harness.private_server import CACHE, free_port
from ubefilter.doctor.postconf import read_services
from ubefilter.doctor.postfix import check_delivery

SNIPPET = (CHECKOUT / "deploy/postfix/main.cf").read_text()
PLAIN = "smtpd_milters = unix:ubefilter/milter.sock"
JAILED = "smtp inet n - y - - smtpd"
FREE = "smtp inet n - n - - smtpd"


@pytest.fixture
def postfix(site, monkeypatch):
    """A function that writes main.cf and master.cf."""
    tree = CACHE / "postfix"
    if not tree.is_dir():
        pytest.skip("postfix has not been fetched: run scripts/fetch-mail-servers")
    monkeypatch.setenv("PATH", f"{tree}/usr/sbin", prepend=":")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tree}/usr/lib/postfix", prepend=":")

    def write(main, master=JAILED):
        base = f"compatibility_level = 3.6\nqueue_directory = {site.folder}/queue\n"
        base += "mail_owner = nobody\nmyhostname = mx.example.org\nmynetworks = 127.0.0.0/8\n"
        for name, text in (("main.cf", base + main), ("master.cf", master)):
            (site.folder / name).write_text(text.replace("SOCKET", str(site.socket)) + "\n")
            os.utime(site.folder / name, (0, 0))  # or postconf waits for the file to settle

    return write


@pytest.mark.parametrize(
    ("main", "master"),
    [
        (SNIPPET, JAILED),
        (SNIPPET, FREE),
        ("smtpd_milters = unix:/ubefilter/milter.sock", JAILED),
        ("smtpd_milters = unix:SOCKET", FREE),
        ("smtpd_milters = inet:localhost:8891,\n  local:ubefilter/milter.sock", JAILED),
        ("ours = unix:ubefilter/milter.sock", f"{JAILED}\n  -o smtpd_milters=$ours"),
        (PLAIN, f"{JAILED}\nsubmission inet n - y - - smtpd -o smtpd_milters="),
        (PLAIN, "smtp inet n - y - 1 postscreen\nsmtpd pass - - y - - smtpd"),
        (f"{SNIPPET}\nmilter_default_action = reject", JAILED),
    ],
)
def test_a_working_way_to_name_the_milter_passes(site, postfix, main, master):
    postfix(main, master)
    assert site.levels("postfix") == ["ok"]


@pytest.mark.parametrize(
    ("main", "master", "said"),
    [
        ("", JAILED, "{ unix:ubefilter/milter.sock, default_action=accept }"),
        ("smtpd_milters = unix:SOCKET", JAILED, "runs in a chroot"),
        ("smtpd_milters = unix:/ubefilter/milter.sock", FREE, "does not pass mail"),
        (PLAIN, f"{JAILED} -o smtpd_milters=\n587 inet n - y - - smtpd", "smtp/inet does not"),
        (f"{PLAIN}\nmilter_default_action = reject", JAILED, "the action reject"),
        (SNIPPET.replace("=accept", " = reject"), JAILED, "the action reject"),
        (f"{PLAIN}\nreceive_override_options = no_milters", JAILED, "no_milters"),
        (PLAIN, f"{JAILED} -o smtpd_proxy_filter=127.0.0.1:10025", "smtpd_proxy_filter"),
        ("a line with no equals sign", JAILED, "main.cf"),
    ],
)
def test_a_setting_that_loses_or_bypasses_filtering_fails(site, postfix, main, master, said):
    postfix(main, master)
    assert said in site.problem("postfix")


@pytest.mark.parametrize(
    "line",
    ["non_smtpd_milters = $smtpd_milters", "milter_protocol = 2", "milter_mail_macros = i"],
)
def test_a_doubtful_setting_is_warned_of(site, postfix, line):
    postfix(f"{PLAIN}\n{line}")
    assert line.split()[0] in site.problem("postfix", "warning")


def test_a_socket_outside_the_chroot_is_to_be_moved(site, postfix):
    site.configure(listen=f"unix:{site.folder}/milter.sock")
    postfix(f"smtpd_milters = unix:{site.folder}/milter.sock")
    assert f'Set listen = "unix:{site.socket}"' in site.problem("postfix")


def test_a_tcp_milter_is_known_by_its_port(site, postfix):
    port = free_port()
    site.configure(listen=f"inet:127.0.0.1:{port}")
    postfix(f"smtpd_milters = inet:localhost:{port}")
    assert site.levels("postfix") == ["ok"]
    postfix(f"smtpd_milters = inet:localhost:{port - 1}")
    assert site.levels("postfix") == ["failed"]


@pytest.mark.skipif(os.geteuid() != 0, reason="trying another user's rights needs root")
def test_the_file_that_keeps_postfix_from_the_socket_is_named(site, postfix):
    postfix(SNIPPET)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(site.socket))
    site.socket.chmod(0o666)
    assert site.levels("postfix") == ["ok"]
    site.socket.chmod(0o755)
    assert f"{site.socket} is closed" in site.problem("postfix")
    site.socket.parent.chmod(0o750)
    assert f"{site.socket.parent} is closed" in site.problem("postfix")


@pytest.mark.parametrize(
    ("main", "tag_only", "levels"),
    [
        ("smtpd_proxy_filter = 127.0.0.1:PORT", "false", ["ok"]),
        ("content_filter = scan:[127.0.0.1]:PORT", "true", ["ok"]),
        ("content_filter = lmtp:inet:127.0.0.1:PORT", "false", ["ok"]),
        ("content_filter = scan:[127.0.0.1]:PORT", "false", ["failed"]),
        ("content_filter = scan:[127.0.0.1]:PORT\nmessage_size_limit = 0", "true", ["failed"]),
        ("", "false", ["skipped"]),
    ],
)
def test_a_proxy_behind_the_queue_must_refuse_nothing(site, postfix, main, tag_only, levels):
    port = free_port()
    site.configure(
        f'[proxy]\nlisten = "inet:127.0.0.1:{port}"\nforward = "smtp+unix://{site.folder}/out"\n'
        f"tag_only = {tag_only}"
    )
    master = f"{JAILED}\nscan unix - - n - - smtp\nlmtp unix - - n - - lmtp"
    postfix(main.replace("PORT", str(port)), master)
    assert site.levels("postfix") == levels


def test_a_stopped_milter_that_postfix_still_names_fails_beside_another_daemon(site, postfix):
    site.configure(f'[rspamd]\nlisten = "inet:127.0.0.1:{free_port()}"')
    postfix("")
    assert site.levels("milter") == []
    postfix(SNIPPET)
    assert "nothing is listening" in site.problem("milter")


@pytest.mark.parametrize(
    ("main", "key"),
    [
        ("home_mailbox = Maildir/", "mailbox_transport"),
        ("virtual_mailbox_domains = a.example", "virtual_transport"),
        ("mailbox_command = /usr/lib/dovecot/dovecot-lda", None),
        ("mailbox_transport = lmtp:unix:private/dovecot-lmtp", None),
        ("virtual_mailbox_maps = static:ok\nvirtual_transport = lmtp:unix:private/lmtp", None),
        ("transport_maps = static:lmtp:unix:private/lmtp", None),
    ],
)
def test_delivery_that_bypasses_dovecot_is_warned_of_with_the_setting_to_change(postfix, main, key):
    postfix(main)
    remedies = [each.remedy.split()[1] for each in check_delivery(*read_services())]
    assert remedies == ([key] if key else [])
