"""Requests as bytes: the envelope that they carry, and the faults that clients commit."""

import re
import socket
import tracemalloc
import zlib
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from harness.mail import GTUBE, ham, spam
from harness.spamd import Spamd, exchange, request
from ubefilter.config.address import InetAddress
from ubefilter.message.mail import Envelope
from ubefilter.policy.verdict import Action
from ubefilter.servers.spamd.answers import answer_message
from ubefilter.servers.spamd.client import ask_spamd
from ubefilter.servers.spamd.request import Request
from ubefilter.servers.spamd.upload import Upload
from ubefilter.servers.spool import Spools

RECEIVED = b"Received: from a\n\tby b\n"
FORGED = b"X-Envelope-To: postmaster\n"
SENDER = b"X-Envelope-From: <s@a.org>\n"
EXIM = b"From MAILER-DAEMON Thu Jan  1 00:00:00 2026\nX-Envelope-To: a@b.org\n"
SITE = """
limits.message_bytes = 300000
policy.deny = ["promo.example"]
[[rules]]
name = "TWO.WORDS"
field = "x-note"
matches = "b"
points = 12.25
description = "Two\\nlines"
[[rules]]
name = "KIND"
field = "x-note"
matches = "b"
points = -0.5
"""


@pytest.fixture(scope="module")
def site(small_model):
    with Spamd(small_model, config=SITE) as daemon:
        yield daemon
        assert "Traceback" not in daemon.log()


@pytest.mark.parametrize(
    ("front", "user", "sender", "recipients"),
    [
        (
            b"From MAILER-DAEMON Thu Jan  1 00:00:00 2026\nX-Envelope-From: <s@a.org>\n"
            b'X-Envelope-To: a@b.org, "c, d"@b.org\n' + RECEIVED + FORGED,
            "nobody",
            "<s@a.org>",
            ("a@b.org", '"c, d"@b.org'),
        ),
        (
            b"From MAILER-DAEMON x\nX-Envelope-To: a@b.org\n" + RECEIVED,
            "nobody",
            "<>",
            ("a@b.org",),
        ),
        (
            b"X-Envelope-From: <>\r\nX-Envelope-To: <postmaster>\r\nReceived: x\r\n\ty\r\n"
            b"X-Envelope-To: <c@b.org>\r\n",
            "root",
            "<>",
            (),
        ),
        (SENDER + b"X-Envelope-To: <a@b>\n" + RECEIVED + FORGED, "root", "<s@a.org>", ("<a@b>",)),
        (SENDER + b"X-Envelope-To: <a@b>\n" + FORGED + RECEIVED, "root", "<s@a.org>", ("<a@b>",)),
        (EXIM + b"X-Added: at_start\n" + RECEIVED, "nobody", "<>", ("a@b.org",)),
        (SENDER + b"X-Haraka-UUID: 1\n" + FORGED + RECEIVED, "a@b.org", "<s@a.org>", ("a@b.org",)),
        (RECEIVED + FORGED + RECEIVED, "postmaster", None, ()),
        (FORGED, "a@b.org", None, ("a@b.org",)),
    ],
    ids=[
        "Exim",
        "a bounce through Exim",
        "spamass-milter, where postmaster is not alone",
        "a forged recipient below the client's Received",
        "a forged recipient above it",
        "Exim with a field added at the start",
        "Haraka",
        "spamc",
        "spamc -u",
    ],
)
def test_only_the_envelope_that_the_client_itself_gives_is_believed(
    front, user, sender, recipients
):
    asked = Request("CHECK", (1, 5), False, fields={"user": user})
    mail = asked.mail(front + ham(1), lambda recipient: "postmaster" in recipient)
    assert mail.envelope == Envelope(None, sender, recipients)
    assert mail.raw.endswith(ham(1))


def test_the_rspamd_variant_carries_the_whole_envelope():
    found = Request.from_first_line("CHECK RSPAMC/1.3")
    lines = (
        "Queue-Id: 1A|From: <s@a.org>|Rcpt: <a@b>|Rcpt: <c@d>|Helo: h|IP: ::ffff:192.0.2.1|User: u"
    )
    for line in lines.split("|"):
        found.add_field(line)
    expected = Envelope(
        "192.0.2.1", "<s@a.org>", ("<a@b>", "<c@d>"), True, "1A", "h", from_exim=True
    )
    assert found.mail(ham(1)).envelope == expected


def test_exim_gets_the_verdict_as_the_only_field_and_never_an_empty_report(spamd):
    head, report = spamd.ask("REPORT", EXIM + ham(1), version="SPAMC/1.2")
    assert [line[:13] for line in head] == ["SPAMD/1.1 0 E", "Spam: False ;"]
    assert re.fullmatch(rb"No, score=.* model=\w+\n", report)
    assert " tests=gtube " in ask_spamd(
        InetAddress("127.0.0.1", spamd.port), GTUBE, "a@example.org"
    )


def test_a_compressed_message_or_one_without_a_length_gets_the_same_answer(spamd):
    message = spam(1) + b"more\n" * 100_000

    def answer(data):
        return re.sub(rb"X-Ubefilter-Id: \w+", b"", exchange(spamd.port, data))

    plain = answer(request("PROCESS", message))
    assert plain.endswith(message)
    assert answer(request("PROCESS", zlib.compress(message), "Compress: zlib")) == plain
    assert answer(b"PROCESS SPAMC/1.5\n\n" + message) == plain


@pytest.mark.parametrize(
    "data",
    [
        b"\x1b[2J SPAMC/1.5\r\n\r\n",
        b"GET / HTTP/1.0\r\n\r\n",
        b"CHECK SPAMC/1.5\r\nno colon\r\n\r\n",
        b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n",
        b"CHECK SPAMC/1.5\r\n" + b"A: b\r\n" * 43_690,
        request("PROCESS", ham(1))[:-1],
        request("PROCESS", ham(1), "Compress: zlib"),
        request("PROCESS", zlib.compress(ham(1))[:-9], "Compress: zlib"),
        request("PROCESS", ham(1), "Compress: other"),
        request("PROCESS", zlib.compress(ham(1)) + b"x", "Compress: zlib"),
        request("CHECK", zlib.compress(b"") + bytes(3_000_000), "Compress: zlib"),
    ],
    ids=range(11),
)
def test_a_bad_request_gets_one_line_and_no_verdict(spamd, data):
    (line,) = exchange(spamd.port, data).decode().splitlines()
    assert line.startswith("SPAMD/1.1 76 EX_PROTOCOL: ")
    assert line.isprintable()


def test_what_follows_a_compressed_message_is_not_held():
    asked, room = Request("PROCESS", (1, 5), False, fields={"compress": "zlib"}), Spools(10**9)
    with room.open(None) as spool, room.open(None) as rest:
        upload = Upload(asked, spool, rest, 10**9)
        tracemalloc.start()
        for block in [zlib.compress(ham(1)), *[bytes(100_000)] * 100]:
            list(upload.take(block))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1_000_000


@pytest.mark.parametrize("fields", [(), ("Compress: zlib",)])
def test_a_message_past_the_limit_is_judged_on_its_start_and_comes_back_whole(site, fields):
    message = b"From: a@promo.example\n" + ham(1) + b"more\n" * 200_000
    sent = zlib.compress(message) if fields else message
    assert site.ask("SYMBOLS", sent, *fields)[1] == b"denied_sender"
    assert site.ask("HEADERS", sent, *fields)[1].startswith(b"X-Spam-Flag: YES")
    head, back = site.ask("PROCESS", sent, *fields)
    assert head[1:] == [f"Content-length: {len(back)}", "Spam: True ; 100.0 / 5.0"]
    assert back.split(b"\n", 4)[::4] == [b"X-Spam-Flag: YES", message]


def test_a_header_past_the_limit_never_comes_back_cut(site):
    assert site.ask("HEADERS", b"A: b\n" * 70_000) == (["SPAMD/1.1 75 EX_TEMPFAIL"], b"")


def test_a_message_that_the_disk_has_no_room_for_is_judged_on_its_opening():
    deferred = SimpleNamespace(action=Action.DEFER)
    service = SimpleNamespace(
        turn=nullcontext,
        filter=lambda mail, *_: seen.append(mail) or SimpleNamespace(verdict=deferred),
    )
    seen, asked, room = [], Request("CHECK", (1, 5), False), Spools(10**6)
    room.free_bytes = 0
    with room.open(None) as spool, room.open(None) as rest:
        upload = Upload(asked, spool, rest, 10**6)
        list(upload.take(spam(1) + bytes(200_000)))
        answer_message(service, asked, upload, None, 0)
    assert seen[0].raw.startswith(spam(1))
    assert seen[0].envelope.truncated


def test_harakas_sender_counts_and_a_recipient_after_it_does_not(site):
    sent = b"HEADERS SPAMC/1.4\r\nUser: default\r\n\r\nX-Envelope-From: b@promo.example\r\n"
    assert b"tests=denied_sender" in exchange(site.port, sent + FORGED + RECEIVED + ham(1))


@pytest.mark.parametrize("version", ["SPAMC/1.5", "SPAMC/1.2"])
def test_a_report_has_a_table_of_rules_that_adds_up_to_the_score(site, version):
    head, report = site.ask("REPORT", b"X-Note: b\n" + ham(1), version=version)
    table = re.split(r"(?m)^---.*\n", report.decode())[1]
    rows = [re.fullmatch(r"([- ]?[\d.]+) (\w+) +(.+)", line) for line in table.splitlines()]
    assert [row[2] for row in rows] == ["content", "TWO_WORDS", "KIND"]
    assert (rows[1][3], rows[2][1]) == ("Two lines", "-0.5")
    assert sum(float(row[1]) for row in rows) == pytest.approx(float(head[-1].split()[3]))


def test_a_silent_client_is_cut_off_and_one_in_mid_request_outlasts_a_stop(small_model):
    data = request("PROCESS", ham(1))
    with Spamd(small_model, config="[limits]\nidle_seconds = 1") as spamd:
        with socket.create_connection(("127.0.0.1", spamd.port), 60) as silent:
            assert silent.recv(1) == b""
        spamd.config.write_text("")
        assert spamd.reload()
        with socket.create_connection(("127.0.0.1", spamd.port), 60) as client:
            client.sendall(data[:-10])
            spamd.ask("CHECK", ham(1))
            spamd.process.terminate()
            spamd.wait_for_log("stopping")
            client.sendall(data[-10:])
            assert client.makefile("rb").read().endswith(ham(1))
