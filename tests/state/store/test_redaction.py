import email
import email.policy
from email.message import EmailMessage

import pytest

from ubefilter.state.people import People
from ubefilter.state.store.redaction import Redactor

ANNA = "anna@alpha.example"


@pytest.mark.parametrize("whom", [ANNA, "alpha.example"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("encoding", ["8bit", "base64", "quoted-printable"])
def test_an_address_goes_in_any_encoding_and_the_rest_stays(encoding, line_end, whom):
    def written(address):
        message = EmailMessage()
        lines = (f"{'é' * (at // 6)}{'x' * (at % 6)} {address} won\n" for at in range(0, 90, 5))
        message.set_content("".join(lines), cte=encoding)
        words = "=?utf-8?q?For_anna=40alpha.example?= =?utf-8?b?IGFubmFAYWxwaGEuZXhhbXBsZQ==?="
        subject = words if address == ANNA else "Hello"
        return (f"Subject: {subject}\n".encode() + message.as_bytes()).replace(b"\n", line_end)

    redacted = Redactor(People().whom(whom)).redacted
    after = email.message_from_bytes(redacted(written(ANNA)), policy=email.policy.default)
    assert after["Subject"] == "For erased@erased.invalid erased@erased.invalid"
    assert "alpha" not in after.get_content()
    assert after.get_content().count(" erased@erased.invalid won") == 18
    assert redacted(written("anna@beta.example")) == written("anna@beta.example")


@pytest.mark.parametrize("whom", ["zoë@xn--bcher-kva.example", "bücher.example"])
@pytest.mark.parametrize("address", ["Zoë+x@BÜCHER.example", "zoë@xn--bcher-kva.example"])
def test_an_international_address_goes_in_either_spelling(whom, address):
    redacted = Redactor(People().whom(whom)).redacted
    assert redacted(f"Cc: {address}\n\nHello".encode()) == b"Cc: erased@erased.invalid\n\nHello"


def test_a_greeting_by_her_full_name_and_her_address_in_base64_go_but_a_namesake_stays():
    redacted = Redactor(People().whom("anna.may@alpha.example")).redacted
    raw = b"To: anna.may@beta.example\n\nDear %s, see https://x.example/#%s=="
    before = raw % (b"Anna.May", b"YW5uYS5tYXlAYWxwaGEuZXhhbXBsZQ")
    assert redacted(before) == raw % (b"erased", b"erased")
    assert Redactor(People().whom(ANNA)).redacted(b"\nDear anna") == b"\nDear anna"


def test_an_alias_that_is_named_after_a_shop_leaves_the_shop_alone():
    aliases = dict.fromkeys(("shop.com@alpha.example", "anna.may@alpha.example"), (ANNA,))
    redacted = Redactor(People((ANNA,), {ANNA: ANNA}, aliases).whom(ANNA)).redacted
    raw = b"From: Shop.com <orders@shop.com>\nCc: %s\n\nDear %s, see https://shop.com/"
    before = raw % (b"shop.com@alpha.example", b"anna.may")
    assert redacted(before) == raw % (b"erased@erased.invalid", b"erased")


@pytest.mark.parametrize(
    "link", ["?e={}%3D%3D", "?e={}%3d%3d&x", "%3Fe%3D{}%253D%253D", "%22{}%22"]
)
def test_her_address_in_base64_goes_from_between_escapes(link):
    redacted = Redactor(People().whom("anna.may@alpha.example")).redacted
    before = link.format("YW5uYS5tYXlAYWxwaGEuZXhhbXBsZQ")
    assert redacted(f"\n{before}".encode()).decode() == "\n" + link.format("erased")
    namesake = b"\n?e=anna.may%40beta.example&f=anna.may%2540beta.example&g=anna.may%3Dbeta.example"
    assert redacted(namesake) == namesake
