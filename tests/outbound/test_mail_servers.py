"""Logins as real Postfix and each front end report them."""

import base64
import os
import smtplib
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.request import ProxyHandler, build_opener

import pytest

from harness.cli import ubefilter
from harness.exim import Exim
from harness.faulty_judge import CRASHES, faulty_judge
from harness.mail import ham, spam
from harness.milter import running_milter, spam_fields
from harness.postfix import Postfix
from harness.private_server import free_port, wait_until
from harness.proxy import Proxy
from harness.sink import Sink
from harness.smtp import Client, crlf, send
from harness.spamd import Spamd
from ubefilter.servers.proxy.origin import Origin

ANNA, BOB = "anna@example.org", "bob@example.org"
CONFIG = """
state_dir = "{state}"
notices.smtp_server = "inet:127.0.0.1:{port}"
policy = {{deny = ["denied@example.org"], subject_tag = "[SPAM]", trusted_networks = {trusted}}}
rules = [{{name = "SECRET", field = "body", matches = "top secret", action = "reject"}}]
"""


@pytest.mark.parametrize("kind", ["milter", "proxy"])
def test_a_hijacked_postfix_login_is_stopped_across_workers_and_restarts(
    kind, small_model, tmp_path
):
    with Sink() as sink, Sink() as notices, ExitStack() as running:
        postfix, port, metrics = Postfix(sink.port), free_port(), free_port()
        postfix.add_logins(ANNA, BOB)
        milter = f"unix:{postfix.folder}/milter.sock"
        flags = ("--workers", 2, "--metrics", f"inet:127.0.0.1:{metrics}")
        config = CONFIG.format(state=tmp_path / "state", port=notices.port, trusted=[])
        options = {"config": config, "env": faulty_judge(tmp_path)}
        if kind == "milter":
            postfix.main += [f"smtpd_milters = {milter}"]
        else:
            postfix.main += [f"smtpd_proxy_filter = 127.0.0.1:{port}"]
            postfix.main += ["smtpd_sasl_authenticated_header = yes"]
        running.enter_context(postfix)

        def start():
            if kind == "milter":
                return running_milter(small_model, *flags, listen=milter, **options)
            return Proxy(small_model, sink.url, *flags, port=port, **options)

        def hijack(first):
            with postfix.logged_in(ANNA) as client:
                victims = ([f"v{first}.{n}.{k}@example.net" for k in range(5)] for n in range(4))
                return [client.send(spam(first), ANNA, each) for each in victims]

        with start() as daemon, ThreadPoolExecutor(10) as pool:
            replies = [reply for each in pool.map(hijack, range(10)) for reply in each]
            assert sorted(reply[:3] for reply in replies) == ["250"] * 10 + ["451"] * 30
            assert max(replies).endswith("ask postmaster@example.org")
            with postfix.logged_in(BOB) as client:
                club = [f"member{n}@example.net" for n in range(150)]
                assert client.send(ham(1), BOB, club).startswith("250")
                assert client.send(CRASHES + ham(2), BOB).startswith("250")
                assert client.send(ham(3), "denied@example.org").startswith("550")
                assert client.send(ham(4) + b"top secret\n", BOB).startswith("550")
            postfix.wait_until_empty()
            assert sum(len(each.recipients) for each in sink.deliveries) == 50 + 150 + 1
            for delivery in sink.deliveries:
                assert not spam_fields(delivery.data)
                assert any(
                    delivery.data.endswith(crlf(kind(n))) for kind in (ham, spam) for n in range(10)
                )
            assert daemon.log().count(f" login={ANNA}") == 40
            daemon.wait_for_log("told postmaster")
            page = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{metrics}/metrics").read()
            assert b"\nubefilter_outbound_stopped 1.0\n" in page

        with start() as daemon, postfix.logged_in(ANNA) as client:
            assert client.send(ham(1), ANNA).startswith("451 4.7.1")
            assert ubefilter("outbound", "release", ANNA, "--config", daemon.config).returncode == 0
            assert client.send(ham(1), ANNA).startswith("250")
            claim = f"Received: from a (b [127.0.0.1])\n\t(Authenticated sender: {BOB})\n\tby c\n"
            assert send(postfix.port, claim.encode() + spam(1), "stranger@example.net")[0] == "2"
            postfix.wait_until_empty()
            (stranger,) = (each for each in sink.deliveries if each.sender.startswith("stranger"))
            assert "X-Spam-Flag: YES" in spam_fields(stranger.data)
        assert len(notices.deliveries) == 1


RECEIVED = (
    b" from pc (unknown [192.0.2.9])\r\n\t(using TLSv1.3 with cipher X (256/256 bits)\r\n"
    b"\t key-exchange X25519)\r\n\t(No client certificate requested)\r\n"
    b"\t(Authenticated sender: anna)\r\n\tby mx (Postfix) with ESMTPSA\r\n\tfor <a@b>; today\r"
)


@pytest.mark.parametrize(
    ("trusted", "xforward", "received", "login"),
    [
        (True, {"ADDR": "192.0.2.9"}, RECEIVED, "anna"),
        (
            True,
            {"ADDR": "IPv6:2001:DB8::9"},
            RECEIVED.replace(b"192.0.2.9", b"IPv6:2001:db8::9"),
            "anna",
        ),
        (False, {}, RECEIVED, None),
        (True, {"ADDR": "192.0.2.9"}, b" from a (b [192.0.2.9])\r\n\tby mx\r\n" + RECEIVED, None),
        (True, {}, RECEIVED, None),
        (True, {"ADDR": "192.0.2.10"}, RECEIVED, None),
        (True, {"ADDR": "192.0.2.9"}, RECEIVED.replace(b")\r\n\t(Auth", b") (Auth"), None),
    ],
)
def test_the_proxy_believes_only_the_login_that_its_own_mail_server_recorded(
    trusted, xforward, received, login
):
    assert Origin("192.0.2.9", trusted, "mx", "ESMTP", xforward).login(received) == login


class LocalClient(smtplib.SMTP):
    """Its socket belongs to another account."""

    def __init__(self, port, uid):
        self.uid = uid
        super().__init__("127.0.0.1", port, "mx.example.org", 60)

    def _get_socket(self, host, port, timeout):
        client = socket.socket()
        client.settimeout(timeout)
        os.fchown(client.fileno(), self.uid, -1)
        client.connect((host, port))
        return client


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
def test_the_proxy_takes_a_login_from_a_system_account_and_not_from_a_local_user(
    small_model, tmp_path
):
    def is_stopped(uid):
        received = RECEIVED.replace(b"anna", b"login%d" % uid)
        with LocalClient(proxy.port, uid) as client:
            client.ehlo()
            assert client.docmd("XFORWARD ADDR=192.0.2.9")[0] == 250
            client.mail(ANNA)
            for number in range(51):
                client.rcpt(f"{number}@example.net")
            return {250: False, 451: True}[
                client.data(crlf(b"Received:%s\n" % received + spam(1)))[0]
            ]

    with Sink() as sink, Sink() as notices:
        config = CONFIG.format(state=tmp_path, port=notices.port, trusted=[])
        with Proxy(small_model, sink.url, "--workers", 1, config=config) as proxy:
            assert list(filter(is_stopped, (123, 1234, 62_000, 200_000))) == [123, 62_000]
            assert "'login1234' is not counted" in proxy.log()
        assert len(sink.deliveries) == 2


def test_exims_login_counts_even_in_a_trusted_network_but_only_from_a_trusted_peer(
    small_model, tmp_path
):
    def hijack():
        with Client(exim.port) as client:
            secret = base64.b64encode(b"\0anna\0any").decode()
            assert client.command(f"AUTH PLAIN {secret}").startswith("235")
            return client.send(spam(1), ANNA, [f"{n}@example.net" for n in range(51)])

    with Sink() as sink, Sink() as notices:
        config = CONFIG.format(state=tmp_path, port=notices.port, trusted=["127.0.0.1"])
        with (
            Spamd(small_model, config=config + "spamd.trusted_peers = []") as spamd,
            Exim(sink.port, spamd.port, "rspamd") as exim,
        ):
            assert hijack().startswith("250")
            assert not spam_fields(sink.wait_for(1)[0].data)
            spamd.config.write_text(config)
            assert spamd.reload()
            wait_until(lambda: len(spamd.workers()) == 1, "the old worker to leave")
            reply = hijack()
            assert (reply[:3], reply.split()[-1]) == ("451", "postmaster@mx.example.org")
            assert b"release anna" in notices.wait_for(1)[0].data
