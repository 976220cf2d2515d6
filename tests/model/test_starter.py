"""What the shipped starter makes of a sender's name. The mail is model-written."""

import pytest

from harness.cli import json_lines, ubefilter
from ubefilter.model.file import load_model
from ubefilter.model.locate import starter_path

NOTICE = (
    "From: {}\nTo: bob@harlowbright.com\nSubject: Your parcel\n{}\nIt comes on Monday.\n".format
)


@pytest.mark.parametrize("name", ["DHL", "Shipping Desk"])
def test_a_forged_famous_domain_does_no_better_than_an_unknown_one(name):
    model = load_model(starter_path())

    def score(domain, standing):
        status = f"X-Spam-Status: No, standing={standing} model=0123456789ab\n"
        raw = NOTICE(f"{name} <info@{domain}>", status).encode()
        return model.score(model.read(raw), model.choose().tag)

    assert score("dhl.com", "dmarc_fail") >= score("qzwv.com", "stranger")
    assert score("dhl.com", "dmarc_fail") > score("dhl.com", "stranger")


def test_explain_says_that_a_brand_is_not_proven_whatever_the_message_claims():
    raw = NOTICE(
        "DHL <info@dhl.com>", "X-Spam-Status: No, standing=known_good model=0123456789ab\n"
    )
    (line,) = json_lines("check", "--explain", "--standing", "unverified", "-", stdin=raw.encode())
    said = [each["text"] for each in line["explanation"]["traits"]]
    assert "It calls itself DHL, but nothing proves that it comes from dhl.com." in said


def explained(author, text, *flags):
    raw = f"From: {author}\nTo: bob@harlowbright.com\nSubject: Today\n\n{text}\n"
    return ubefilter("check", "--explain", *flags, "-", stdin=raw.encode()).stdout


def test_a_phrase_is_not_told_as_the_purpose_of_a_message():
    shown = explained("Jo <jo@gmail.com>", "I found a new trick for the risotto.")
    assert 'It has wording typical of offers of a cure: "trick".' in shown


def test_the_user_is_told_of_each_topic_once():
    shown = explained("a@github.com", "Your code is 1234. If you did not ask, ignore this.")
    assert shown.partition("for the user:")[2].count("notices that need no action") == 1


def test_a_famous_site_is_not_called_obscure_for_its_customers_pages():
    shown = explained("Jo <jo@qzwv.com>", "See https://docs.google.com/document/d/1")
    assert "It links to a part of google.com where anyone can put a page." in shown


def test_an_unproven_sender_is_not_said_to_differ_from_its_own_domain():
    shown = explained(
        "PayPal <a@paypal.com>", "https://paypal.com/a https://qzwv.com/", "--standing=unverified"
    )
    assert "Its sender's name does not show in a domain proven to be its own." in shown
    assert "Its links do not lead to a site proven to be its sender's." in shown


def test_a_text_that_the_header_overrules_is_said_to_be_ignored():
    author = "Peter <peter@harlowbright.co>\nReply-To: peter@gmail.com"
    shown = explained(author, "Hi Bob, I moved banks, so my direct deposit changes. Thanks, Peter")
    assert "ignored  It has wording typical of requests for payment" in shown
    assert "only what stands out counted" in shown
