"""ARC, forwarders and mailing lists."""

import pytest
import yaml

from harness.corpora import find_file
from harness.dns_server import FAILING, DnsServer
from harness.signing import key_records, sealed, signed
from ubefilter.message.mail import Envelope
from ubefilter.message.mime import Message
from ubefilter.senders import arc
from ubefilter.senders.dkim import Invalid, SignedMessage
from ubefilter.senders.resolver import Resolver
from ubefilter.senders.sent_mail import sent_keys
from ubefilter.senders.standings import publish
from ubefilter.state.keyed_tables import site_secret

NOTE = b"From: Ann <ann@shop.example>\nSubject: Hello\n\nSee you on Monday.\n"
PASSED = "dmarc=pass header.from=shop.example"
LIST = Envelope("203.0.113.9", "dev-bounces@lists.example")


@pytest.fixture(autouse=True)
def _records(dns):
    dns.records |= key_records("shop.example", "lists.example", "google.com", "evil.example")
    dns.records["_dmarc.shop.example", "TXT"] = ["v=DMARC1; p=reject"]
    dns.records["lists.example", "TXT"] = ["v=spf1 ip4:203.0.113.9 -all"]


def posted(raw):
    raw = raw.replace(b"Subject: ", b"Subject: [dev] ") + b"\n-- \nThe dev list\n"
    return b"List-Id: Developers <dev.lists.example>\n" + raw


def test_every_case_of_the_arc_suite_gets_its_result():
    try:
        suite = list(yaml.safe_load_all(find_file("arc-validation-tests.yml").read_bytes()))
    except FileNotFoundError as error:
        pytest.skip(str(error))
    wrong, count = [], 0
    for scenario in suite:
        keys = {(name.lower(), "TXT"): [text] for name, text in scenario["txt-records"].items()}
        with DnsServer(keys) as server, Resolver(server.address, 60).session() as session:
            for name, case in scenario["tests"].items():
                count += 1
                message = SignedMessage(Message(case["message"].encode()))
                try:
                    if chain := arc.read_chain(message):
                        arc.validate(chain, message, session)
                    result = "Pass" if chain else "None"
                except Invalid:
                    result = "Fail"
                if result != (case["cv"].strip() or "Fail"):
                    wrong.append(name)
    assert (count, wrong) == (171, [])


@pytest.mark.parametrize(
    ("make", "standing"),
    [
        (lambda: sealed(NOTE, "google.com", PASSED), "stranger"),
        (lambda: sealed(NOTE, "google.com", "spf=pass smtp.mailfrom=a@shop.example"), "stranger"),
        (
            lambda: sealed(sealed(NOTE, "google.com", PASSED), "evil.example", "spf=fail"),
            "stranger",
        ),
        (lambda: sealed(NOTE, "evil.example", PASSED), "dmarc_fail"),
        (lambda: sealed(NOTE, "google.com", "dmarc=fail header.from=shop.example"), "dmarc_fail"),
        (lambda: sealed(NOTE, "google.com", "dmarc=pass header.from=evil.example"), "dmarc_fail"),
        (lambda: sealed(NOTE, "google.com", PASSED) + b"Pay me.\n", "dmarc_fail"),
        (
            lambda: sealed(NOTE, "google.com", "dmarc=fail").replace(
                b"dmarc=fail", PASSED.encode()
            ),
            "dmarc_fail",
        ),
        (
            lambda: sealed(sealed(NOTE, "evil.example", PASSED), "google.com", "spf=fail"),
            "dmarc_fail",
        ),
        (
            lambda: sealed(sealed(NOTE, "google.com", PASSED) + b"Pay.\n", "evil.example", PASSED),
            "dmarc_fail",
        ),
    ],
)
def test_only_a_trusted_sealers_word_on_the_unchanged_message_is_believed(site, make, standing):
    assert site(verify=True).judge(make(), LIST).standing == standing


def test_only_a_trusted_sealers_outage_excuses(site, dns):
    raw = sealed(sealed(NOTE, "google.com", PASSED), "evil.example", PASSED)
    for domain, standing in (("evil.example", "dmarc_fail"), ("google.com", "unknown")):
        dns.records[f"rsa._domainkey.{domain}", "TXT"] = FAILING
        assert site(verify=True).judge(raw, LIST).standing == standing


def test_a_forwarder_that_the_admin_names_is_believed(site):
    judge = site(verify=True, forwarders=["Lists.Example"])
    assert judge.judge(sealed(NOTE, "lists.example", PASSED), LIST).standing == "stranger"
    srs = "SRS0=ab=XY=shop.example=ann@lists.example"
    assert judge.judge(NOTE, Envelope("203.0.113.9", srs)).standing == "unverified"
    assert judge.judge(NOTE, Envelope("192.0.2.66", srs)).standing == "dmarc_fail"
    assert site(verify=True).judge(NOTE, Envelope("203.0.113.9", srs)).standing == "dmarc_fail"


@pytest.mark.parametrize(
    ("make", "envelope", "action"),
    [
        (lambda: posted(signed(NOTE, "shop.example")), LIST, "accept"),
        (lambda: posted(signed(NOTE, "shop.example", "ed", "simple/simple")), LIST, "accept"),
        (lambda: posted(signed(NOTE, "shop.example")), Envelope("192.0.2.66", LIST.sender), "tag"),
        (lambda: signed(posted(NOTE), "lists.example"), LIST, "tag"),
        (lambda: posted(signed(NOTE, "shop.example").replace(b"Monday", b"Friday")), LIST, "tag"),
        (lambda: posted(signed(NOTE, "shop.example").replace(b"Hello", b"Pay")), LIST, "tag"),
    ],
)
def test_a_list_is_excused_for_breaking_a_signature_that_held_before(site, make, envelope, action):
    assert site(verify=True).judge(make(), envelope).action == action


def test_a_trusted_hosts_failure_is_excused_in_the_same_way(site):
    judge = site({"trusted_authserv_ids": ["mx.example.org"]}, verify=True)
    said = b"Authentication-Results: mx.example.org; dmarc=fail (p=reject dis=none)\n"
    assert judge.judge(said + posted(signed(NOTE, "shop.example")), LIST).standing == "unverified"
    assert judge.judge(said + sealed(NOTE, "google.com", PASSED), LIST).standing == "stranger"
    assert judge.judge(said + NOTE, LIST).action == "tag"


@pytest.mark.parametrize("entry", ["lists.example", "dev.lists.example", "dev@lists.example"])
def test_allow_can_name_a_list_that_spf_or_dkim_proves(site, entry):
    judge, elsewhere = site({"allow": [entry]}, verify=True), Envelope("192.0.2.66", LIST.sender)
    assert judge.judge(posted(NOTE), LIST).entry == entry
    assert judge.judge(signed(posted(NOTE), "lists.example"), elsewhere).entry == entry
    assert judge.judge(signed(posted(NOTE), "evil.example"), elsewhere).action == "tag"
    added_later = b"List-Id: <dev.lists.example>\n" + signed(NOTE, "lists.example")
    assert judge.judge(added_later, elsewhere).action == "tag"


def test_a_list_id_does_not_let_one_user_of_a_domain_pose_as_another(site):
    judge = site({"allow": ["dev@lists.example"]}, verify=True)
    for raw in (posted(NOTE), posted(NOTE).replace(b"ann@shop", b"eve@lists")):
        assert judge.judge(raw, Envelope("203.0.113.9", "eve@lists.example")).entry is None


def test_a_denied_author_stays_denied_on_an_allowed_list(site):
    judge = site({"allow": ["lists.example"], "deny": ["ann@shop.example"]}, verify=True)
    assert judge.judge(posted(NOTE), LIST).reason == "denied_sender"


def test_a_list_that_users_write_to_may_re_encode_a_post(site, tmp_path):
    raw = posted(signed(NOTE, "shop.example").replace(b"See you on Monday.", b"U2VlIHlvdQ=="))
    assert site(verify=True).judge(raw, LIST).action == "tag"
    secret = site_secret(tmp_path)
    publish(tmp_path, secret, [("", sent_keys(b"To: dev@lists.example\n\n", secret))], [])
    judge = site(verify=True)
    assert judge.judge(raw, LIST).standing == "unverified"
    assert judge.judge(raw, Envelope("192.0.2.66", LIST.sender)).action == "tag"
    assert judge.judge(raw, Envelope("203.0.113.9", "eve@lists.example")).action == "tag"
