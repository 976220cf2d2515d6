import re

import pytest

from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.state.people import LivePeople, People, write_people

ANNA, OTHER_ANNA, BOB = "anna@alpha.example", "anna@beta.example", "bob@alpha.example"
MAILBOXES = (ANNA, OTHER_ANNA, BOB, "carl.may")
HOST = People(
    MAILBOXES,
    {each: each for each in MAILBOXES} | {"bob": BOB, "carl.may@beta.example": "carl.may"},
    {"sales@alpha.example": (ANNA,), "info@alpha.example": (ANNA, BOB)},
    ("info@alpha.example",),
)


@pytest.mark.parametrize(
    ("recipient", "mailboxes"),
    [
        ("<Anna+shop@ALPHA.example>", (ANNA,)),
        ("sales+x@alpha.example", (ANNA,)),
        ("info@alpha.example", (ANNA, BOB)),
        ("carl.may@beta.example", ("carl.may",)),
        ("carl.may@alpha.example", ("carl.may@alpha.example",)),
        ("bob", (BOB,)),
    ],
)
def test_a_recipient_leads_to_its_mailboxes(recipient, mailboxes):
    assert HOST.reached_by(recipient) == mailboxes


def test_a_user_is_shown_only_the_aliases_that_are_hers_alone():
    assert HOST.addresses(ANNA) == {ANNA, "sales@alpha.example"}
    assert "info@alpha.example" in HOST.addresses(ANNA, shared=True)


@pytest.mark.parametrize("pattern", ["beta.example", "@Beta.Example.", "*@beta.example"])
def test_a_domain_covers_its_people_and_nobody_else(pattern):
    covers = HOST.whom(pattern).covers
    assert all(map(covers, [OTHER_ANNA, "carl.may", "new@beta.example"]))
    assert not any(map(covers, ["", "anna", ANNA, "x@sub.beta.example", "beta.example"]))


def test_a_known_login_with_a_dot_is_not_taken_for_a_domain():
    assert HOST.whom("Carl.May").names == {"carl.may", "carl.may@beta.example"}


@pytest.mark.parametrize("pattern", ["", "@", "*", "anna@", ".example", "a b", "a*@b.c", "anna"])
def test_a_pattern_that_means_no_one_user_or_domain_is_an_error(pattern):
    with pytest.raises(UbefilterError, match=r"neither a user nor a domain|could be"):
        HOST.whom(pattern)


@pytest.mark.parametrize(
    ("user", "meant"),
    [
        ("beta.example", "@beta.example"),
        ("*@beta.example", "@beta.example"),
        ("sales+x@alpha.example", ANNA),
        ("info@alpha.example", "info@alpha.example"),
        ("carl.may", "carl.may"),
    ],
)
def test_an_admin_who_names_a_domain_or_an_alias_makes_no_new_mailbox(user, meant):
    assert HOST.speaker(user) == meant


@pytest.mark.parametrize("whom", [ANNA, "alpha.example"])
def test_an_address_in_a_link_names_its_person(whom):
    assert HOST.whom(whom).mention().sub("", "/leave/anna%40alpha.example/x") == "/leave//x"


@pytest.mark.parametrize("whom", ["zoë@bücher.example", "bücher.example"])
@pytest.mark.parametrize(
    "text",
    [
        "SRS0=ab=cd=xn--bcher-kva.example=zoë@forwarder.example",
        "https://t.example/?to=x%3Fe%3Dzo%C3%AB%2Bshop%40b%C3%BCcher.example&y",
        "https://t.example/?to=x%253Dzoë%2540bücher.example",
        "<p>zoë&#64;bücher.example</p>",
        "<20260102101112.4711-1-zoë@xn--bcher-kva.example>",
    ],
)
def test_an_address_that_other_software_has_wrapped_names_its_person(whom, text):
    mention = HOST.whom(whom).mention()
    assert not re.search("zo|cher", mention.sub("", text))
    assert not mention.search(text.replace("cher", "chen"))


@pytest.mark.parametrize("whom", [ANNA, "alpha.example"])
@pytest.mark.parametrize("link", ["?e=%22{}%22", "%3C{}%3E", "bob%40x.example%2C{}", "x%252C{}"])
def test_an_address_between_escapes_goes_and_its_neighbours_stay(whom, link):
    assert HOST.whom(whom).mention().sub("", link.format("anna%40alpha.example")) == link.format("")


@pytest.mark.parametrize("start", ["<007.", "<2024-", "<19850102.", "jo%2E", "jo%2B", "ren%C3%A9"])
def test_an_address_that_only_ends_like_hers_is_someone_elses(start):
    assert not HOST.whom(ANNA).mention().search(start + ANNA)


def test_a_longer_address_is_someone_elses():
    text = "<jo.anna@alpha.example> =alpha.example=anna.may@x.example %3Djoanna%40alpha.example"
    assert not HOST.whom(ANNA).mention().search(text)


def test_a_domain_that_was_once_taken_for_a_login_is_still_the_whole_domain():
    host = People((*MAILBOXES, "beta.example"), HOST.names | {"beta.example": "beta.example"})
    assert all(map(host.whom("beta.example").covers, [OTHER_ANNA, "beta.example"]))
    assert host.speaker("beta.example") == "@beta.example"


def test_a_domain_does_not_cover_a_mailbox_elsewhere_that_is_named_after_it():
    named = "beta.example@alpha.example"
    host = People((*MAILBOXES, named), HOST.names | {named: named, "beta.example": named})
    assert not host.whom("@beta.example").covers(named)


def test_a_mailbox_whose_name_holds_the_delimiter_is_not_anothers_extension():
    names = ("ann@alpha.example", "ann-marie@alpha.example")
    whom = People(names, {each: each for each in names}, delimiters="+-").whom(names[0])
    for address, is_hers in ((names[1], False), ("ann-shop@alpha.example", True)):
        assert whom.covers(address) == bool(whom.mention().search(address)) == is_hers


@pytest.mark.parametrize("user", ["*", "a*@beta.example"])
def test_a_wildcard_is_no_speaker(user):
    with pytest.raises(UbefilterError, match="neither a user nor a domain"):
        HOST.speaker(user)


def test_an_international_name_is_the_same_in_every_spelling():
    zoe = "zoë@xn--bcher-kva.example"
    people = People((zoe,), {zoe: zoe})
    assert people.mailbox("ZOE\u0308@Bücher.example") == zoe
    assert people.speaker("bücher.example") == "@xn--bcher-kva.example"


def test_a_daemon_follows_the_published_file(tmp_path):
    live = LivePeople(Config(state_dir=tmp_path))
    assert live.current().reached_by("sales@alpha.example") == ("sales@alpha.example",)
    write_people(tmp_path, HOST)
    assert live.current() == HOST
