"""Requests as each client makes them, and bad ones."""

import asyncio
import http.client
import json
import os
import socket

import pytest
import zstandard

from harness.cli import ubefilter
from harness.mail import ham, spam
from harness.private_server import wait_until
from harness.rspamd import Rspamd, request
from harness.spamd import exchange
from ubefilter.servers.peers import is_admin

CHUNKED = "Transfer-Encoding: chunked"


def test_a_streamed_message_gets_the_verdict_of_a_whole_one(rspamd):
    connection = http.client.HTTPConnection("127.0.0.1", rspamd.port)
    connection.request("POST", "/checkv2", iter(spam(1).splitlines(keepends=True)))
    answer = json.load(connection.getresponse())
    packed = rspamd.check(zstandard.compress(spam(1)), Compression="zstd")
    assert answer["symbols"] == rspamd.check(spam(1))["symbols"] == packed["symbols"]
    assert answer["score"] >= answer["required_score"] == 5
    assert answer["action"] == "rewrite subject"
    assert answer["subject"].startswith("[SPAM] ")
    assert answer["milter"]["add_headers"]["X-Spam-Flag"] == "YES"


@pytest.mark.parametrize("message", [ham(1), spam(1)], ids=["ham", "spam"])
def test_postals_sum_of_symbols_is_the_score_and_its_empty_user_is_no_login(rspamd, message):
    answer = rspamd.check(message, User="", Ip="", User_Agent="Postal")
    described = [each["score"] for each in answer["symbols"].values() if each["description"]]
    assert sum(described) == pytest.approx(answer["score"]) != 0
    assert answer["symbols"]["HAS_ID"]["score"] == 0.5
    assert "X-Spam-Status" in answer["milter"]["add_headers"]


@pytest.mark.parametrize("address", ["[192.0.2.66]", "IPv6:::ffff:192.0.2.66"])
def test_a_client_is_known_by_its_address_as_smtp_writes_it(rspamd, address):
    assert rspamd.check(ham(1), f"IP: {address}")["action"] == "reject"


def test_the_envelope_is_read_in_any_letter_case_and_with_many_recipients(rspamd):
    many = [f"rcpt: r{n}@example.org" for n in range(900)]
    fields = (
        "ip: 192.0.2.66",
        "FROM: caf\udce9@example.net",
        "queue-id: Q17",
        "RCPT: a@b.org, c@d.org",
    )
    answer = rspamd.check(ham(1), *fields, *many)
    assert (answer["action"], answer["messages"]) == (
        "reject",
        {"smtp_message": "Message rejected as spam"},
    )
    log = "".join(line for line in rspamd.log().splitlines() if "queue_id=Q17 " in line)
    assert log.count(" to=") == 902


def test_forged_fields_are_named_as_they_are_spelt_and_too_many_defer(rspamd):
    forged = b"x-SPAM-flag: NO\nX-Spam-Status : No\nX-Other: x-spam-a: b\n"
    answer = rspamd.check(forged + ham(1) + b"X-Spam-Body: a\n")
    assert answer["milter"]["remove_headers"] == {"x-SPAM-flag": 0, "X-Spam-Status ": 0}
    assert rspamd.check(b"X-Spam-A: b\n" * 1001 + ham(1))["action"] == "soft reject"


BAD = {
    "not HTTP": (b"\x16\x03\x01 hello\r\n\r\n", 400),
    "unknown path": (request(ham(1), path="/fuzzyadd"), 404),
    "GET": (b"GET /checkv2 HTTP/1.0\r\n\r\n", 405),
    "no message": (request(b""), 400),
    "a file's name": (request(ham(1), "File: message.eml"), 400),
    "cut short": (request(ham(1))[:-10], 400),
    "bad length": (request(ham(1), "Content-Length: -1", length=False), 400),
    "bad chunk": (request(b"3\r\nabc\r\nxyz\r\n", CHUNKED, length=False), 400),
    "declared too big": (request(b"", "Content-Length: 99999999999", length=False), 413),
    "too big": (
        request(b"%x\r\n%s\r\n0\r\n\r\n" % (2 << 20, b"a" * (2 << 20)), CHUNKED, length=False),
        413,
    ),
    "unpacks too big": (request(zstandard.compress(bytes(50 << 20)), "Compression: zstd"), 413),
    "not zstd": (request(ham(1), "Compression: zstd"), 400),
    "half a frame": (request(zstandard.compress(ham(1))[:-9], "Compression: zstd"), 400),
    "gzip": (request(ham(1), "Content-Encoding: gzip"), 415),
    "long header": (request(ham(1), *[f"Rcpt: {'a' * 1000}"] * 600), 431),
    "no password": (request(ham(1), path="/learnham"), 403),
    "wrong password": (request(ham(1), "Password: open", path="/learnspam"), 403),
    "bad user": (request(ham(1), "Password: open sesame", "User: @", path="/learnham"), 400),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_request_is_refused_even_for_a_client_that_ignores_the_status(rspamd, name):
    data, expected = BAD[name]
    status, answer = rspamd.ask(data)
    assert (status, answer["action"]) == (expected, "soft reject")
    assert answer["error"] in answer["messages"]["smtp_message"]
    assert exchange(rspamd.port, b"GET /ping HTTP/1.0\r\n\r\n").endswith(b"\r\n\r\npong\r\n")


def test_a_bad_chunk_that_comes_late_is_refused_at_once(rspamd):
    with socket.create_connection(("127.0.0.1", rspamd.port), 20) as client:
        client.sendall(request(b"", CHUNKED, "Expect: 100-continue", length=False))
        assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(b"3\r\nabc\r\nxyz\r\n")
        assert b" 400 " in client.recv(100)


def test_strangers_are_refused_silent_clients_dropped_and_a_stop_loses_no_request(small_model):
    config = 'state_dir = "state"\nlimits.idle_seconds = 1\nrspamd.trusted_peers = ["192.0.2.1"]'
    with Rspamd(small_model, config=config) as daemon:
        status, answer = daemon.ask(request(spam(1), "User: anna"))
        assert (status, answer["error"]) == (403, "this peer is not in rspamd.trusted_peers")
        assert not (daemon.config.parent / "state/outbound").exists()
        with socket.create_connection(("127.0.0.1", daemon.port), 20) as silent:
            assert silent.recv(1) == b""

        daemon.config.write_text('state_dir = "state"')
        assert daemon.reload()
        wait_until(lambda: len(daemon.workers()) == 1, "the old worker to leave")
        status, answer = daemon.ask(request(spam(1), "Password: ", path="/learnspam"))
        assert (status, answer["error"]) == (403, "learning is off without rspamd.password_file")
        with socket.create_connection(("127.0.0.1", daemon.port), 20) as client:
            client.sendall(request(spam(1), "Expect: 100-continue")[: -len(spam(1))])
            assert b" 100 " in client.recv(100)
            daemon.process.terminate()
            daemon.wait_for_log("stopping")
            client.sendall(spam(1))
            assert b'"add header"' in client.makefile("rb").read()
        assert daemon.process.wait(30) == 0


def test_an_empty_password_file_is_a_mistake(tmp_path):
    (tmp_path / "password").write_text("\n")
    (tmp_path / "site.toml").write_text('state_dir = "state"\nrspamd.password_file = "password"')
    done = ubefilter("rspamd", "--config", tmp_path / "site.toml", "--listen", f"unix:{tmp_path}/s")
    assert done.returncode == 1
    assert "must hold the password" in done.stderr


def test_maddy_gets_a_refusal_with_the_status_that_it_reads(rspamd):
    status, answer = rspamd.ask(request(b"x" * 1_000_001, "User-Agent: maddy"))
    assert (status, answer["action"]) == (200, "soft reject")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
@pytest.mark.parametrize(("uid", "action"), [(1234, "no action"), (123, "soft reject")])
def test_a_local_user_cannot_get_a_login_stopped_but_a_mail_server_can(rspamd, uid, action):
    fields = [f"User: user{uid}", *(f"Rcpt: {n}@example.net" for n in range(6))]
    with socket.socket() as client:
        os.fchown(client.fileno(), uid, -1)
        client.connect(("127.0.0.1", rspamd.port))
        client.sendall(request(spam(1), *fields))
        assert f'"action":"{action}"'.encode() in client.makefile("rb").read()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
@pytest.mark.parametrize(
    ("uid", "fields", "header", "status"),
    [
        (123, [], b"", 403),
        (1234, [], b"Delivered-To: bob@example.org\n", 403),
        (123, ["Deliver-To: anna@example.org"], b"", 200),
        (0, [], b"", 200),
    ],
)
def test_only_the_admin_may_teach_without_naming_the_user(
    small_model, tmp_path, uid, fields, header, status
):
    (tmp_path / "password").write_text("sesame")
    config = f'rspamd.password_file = "{tmp_path}/password"'
    with Rspamd(small_model, config=config) as daemon, socket.socket() as client:
        os.fchown(client.fileno(), uid, -1)
        client.connect(("127.0.0.1", daemon.port))
        client.sendall(request(header + spam(1), "Password: sesame", *fields, path="/learnham"))
        assert int(client.makefile("rb").read().split()[1]) == status
        listed = ubefilter("corrections", "--config", daemon.config).stdout
        assert ("Nothing is held" in listed) == (status == 403)


def test_the_admin_is_known_on_a_unix_socket_too():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert is_admin(asyncio.BaseTransport({"socket": ours, "sockname": "", "peername": ""}))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
def test_another_account_on_a_unix_socket_is_not_the_admin():
    os.seteuid(1234)  # A socket keeps the account that made it.
    try:
        ours, theirs = socket.socketpair()
    finally:
        os.seteuid(0)
    with ours, theirs:
        assert not is_admin(asyncio.BaseTransport({"socket": ours, "sockname": "", "peername": ""}))


def test_a_peer_on_another_machine_is_not_the_admin():
    far = {"sockname": ("192.0.2.1", 11333), "peername": ("192.0.2.2", 4000)}
    assert not is_admin(asyncio.BaseTransport(far))
