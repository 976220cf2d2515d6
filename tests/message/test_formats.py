import base64
import datetime
import gc
import struct
import sys
from itertools import count
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs7

from tests.message.test_mime import SAID, SPAM, everything, multipart, parse, shown
from ubefilter.budget import Budget
from ubefilter.message.libraries import Libraries

INVITATION = (
    "Content-Type: text/calendar\n\nBEGIN:VCALENDAR\nBEGIN:VEVENT\nUID:7\nSUMMARY:Lunch\n"
    'description;ALTREP="cid:a":Soup\\, bread\\nand te\n a\nLOCATION:Room 2\nEND:VEVENT\n'
)


@pytest.fixture(autouse=True)
def _a_clock_that_counts_the_lines_run(monkeypatch):
    clock = SimpleNamespace(thread_time=count(step=5e-5).__next__)
    monkeypatch.setattr("ubefilter.message.libraries.time", clock)


def encoded(media_type, data):
    body = base64.encodebytes(data).decode()
    return f"Content-Type: {media_type}\nContent-Transfer-Encoding: base64\n\n{body}"


def signed(content):
    key, day = ec.generate_private_key(ec.SECP256R1()), datetime.datetime(2026, 1, 1)
    name = x509.Name.from_rfc4514_string("CN=example.org")
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, day, day).sign(
        key, hashes.SHA256()
    )
    builder = pkcs7.PKCS7SignatureBuilder().set_data(content.encode())
    return builder.add_signer(certificate, key, hashes.SHA256()).sign(
        serialization.Encoding.DER, []
    )


def streamed(content):
    """Signed data as Outlook writes it: lengths left open, and the content in chunks."""
    opening = "3080 06092a864886f70d010702 a080 3080 020101 3100 3080 06092a864886f70d010701"
    chunks = (content[at : at + 20].encode() for at in range(0, len(content), 20))
    data = b"".join(bytes([4, len(chunk)]) + chunk for chunk in chunks)
    return bytes.fromhex(f"{opening} a080 2480") + data + bytes(6) + b"\x31\0" + bytes(6)


def winmail(name, kind, data):
    body = struct.pack("<BHHI", 1, name, kind, len(data)) + data + bytes(2)
    attachment = struct.pack("<BHHI", 2, 0x800F, 6, 1_000_000) + b"cut short"
    return encoded("application/ms-tnef", struct.pack("<IH", 0x223E9F78, 1) + body + attachment)


def mapi_body(kind, name, value):
    value += bytes(-len(value) % 4)
    return winmail(0x9003, 6, struct.pack("<IHHII", 1, kind, name, 1, len(value)) + value)


def test_an_invitation_is_read_as_a_calendar_shows_it():
    assert shown(INVITATION) == "Lunch Soup, bread and tea Room 2"
    assert shown(f"Subject: Invitation: Lunch\n{INVITATION}") == "Soup, bread and tea Room 2"


@pytest.mark.parametrize(("body", "text"), [("Join us", "Join us"), ("", "Lunch Soup")])
def test_an_invitation_is_the_body_only_if_there_is_no_other(body, text):
    raw = multipart(f"\n{body}", INVITATION, kind="alternative; boundary=cut")
    assert shown(raw).startswith(text)
    assert "Soup, bread" in everything(raw)


@pytest.mark.parametrize("sign", [signed, streamed])
def test_signed_mail_is_read_like_the_mail_inside(sign):
    raw = encoded("application/pkcs7-mime", sign(multipart(SPAM)))
    assert (shown(raw), parse(raw).attachments) == (SAID, [])


def test_signed_mail_that_the_library_cannot_open_is_still_read():
    assert SAID in everything(encoded("application/pkcs7-mime", signed(f"\n{SAID}")[:-50]))


def test_encrypted_mail_is_an_attachment_without_text():
    message = parse(encoded("application/pkcs7-mime", bytes.fromhex("308006092a864886f70d010703")))
    assert (message.pages, len(message.attachments)) == ([], 1)


@pytest.mark.parametrize(
    "raw",
    [
        winmail(0x800C, 2, "Grüße\0".encode("cp1252")),
        mapi_body(0x1F, 0x1000, "Grüße\0".encode("utf-16-le")),
        mapi_body(0x102, 0x1013, b"<p>Gr&uuml;&szlig;e</p>"),
    ],
    ids=["old", "plain", "html"],
)
def test_the_body_of_a_winmail_dat_is_read(raw):
    assert shown(raw) == "Grüße"


def test_a_library_that_never_ends_is_stopped_and_no_other_is_called():
    def stubborn():
        while True:
            try:
                int("a")
            except Exception:
                continue

    libraries, tracer = Libraries(Budget()), sys.gettrace()
    results = [libraries.call(each) for each in (lambda: 1, lambda: 1 / 0, stubborn, lambda: 1)]
    assert (results, sys.gettrace()) == ([1, None, None, None], tracer)
    assert sys.exception() is None


def test_the_garbage_collector_cannot_swallow_the_stop(monkeypatch):
    monkeypatch.setattr("ubefilter.message.libraries.SECONDS", 1e-9)

    def on_collection(*_):
        for _ in range(100):
            pass

    def read():
        cycles = [[] for _ in range(100_000)]
        return len(cycles)

    def collect_first():
        return [*map(list, [()] * 10_000)] and read()  # collects before it runs another line

    # The clock passes the deadline only once the collector has run.
    clock = SimpleNamespace(thread_time=lambda: gc.get_stats()[0]["collections"])
    monkeypatch.setattr("ubefilter.message.libraries.time", clock)
    gc.callbacks.append(on_collection)
    try:
        seen = []
        Libraries(Budget()).call(lambda: (collect_first(), seen.append(sys.gettrace())))
    finally:
        gc.callbacks.remove(on_collection)
    assert None not in seen
