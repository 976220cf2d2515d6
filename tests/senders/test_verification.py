"""Our own SPF, DKIM and DMARC."""

import random
import sys
from subprocess import run

import pytest
from dkim.canonicalization import Relaxed, Simple

from harness.dns_server import FAILING, SILENT
from harness.signing import key_records, signed
from ubefilter.message.mail import Envelope, Mail
from ubefilter.policy.evidence import Evidence
from ubefilter.senders import dkim
from ubefilter.senders.verification import MAX_SIGNATURES

NOTE = b"From: Ann <ann@shop.example>\nSubject: Hello\n\nSee you on Monday.\n"
ELSEWHERE = Envelope("198.51.100.9", "<x@other.example>")
REJECT = "v=DMARC1; p=reject"


@pytest.fixture(autouse=True)
def _records(dns):
    dns.records |= key_records("shop.example", "news.shop.example", "other.example", "co.uk")
    for domain in ("shop.example", "news.shop.example", "other.example"):
        dns.records[domain, "TXT"] = ["v=spf1 ip4:192.0.2.1 ip6:2001:db8::1 -all"]
    dns.records["_dmarc.shop.example", "TXT"] = [REJECT]


@pytest.fixture
def standing(site):
    return lambda raw, envelope=ELSEWHERE: site(verify=True).judge(raw, envelope).standing


@pytest.mark.parametrize(
    ("envelope", "expected"),
    [
        (Envelope("192.0.2.1", "<b@shop.example>"), "stranger"),
        (Envelope("::ffff:192.0.2.1", "b@NEWS.shop.example"), "stranger"),
        (Envelope("2001:db8::1", "b@shop.example"), "stranger"),
        (Envelope("192.0.2.1", "<>", helo="news.shop.example"), "stranger"),
        (Envelope("192.0.2.2", "b@shop.example"), "dmarc_fail"),
        (Envelope("192.0.2.1", "b@other.example"), "dmarc_fail"),
        (Envelope("192.0.2.1", "b@other.example", helo="shop.example"), "dmarc_fail"),
        (Envelope("192.0.2.1", "\udcff@\udcfe.shop.example"), "dmarc_fail"),
        (Envelope("10.0.0.5", "b@shop.example"), "unknown"),
        (Envelope("192.0.2.1", "<>"), "unknown"),
        (Envelope(), "unknown"),
    ],
)
def test_spf_proves_from_only_when_aligned_and_accuses_only_a_known_client(
    standing, envelope, expected
):
    assert standing(NOTE, envelope) == expected


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: signed(NOTE, "shop.example"), "stranger"),
        (lambda: signed(NOTE, "news.shop.example", "ed").replace(b"\n", b"\r\n"), "stranger"),
        (lambda: b"From a@b Mon Jan 5 2026\n" + signed(NOTE, "shop.example"), "stranger"),
        (lambda: signed(signed(NOTE, "shop.example"), "shop.example", selector="x"), "stranger"),
        (lambda: signed(NOTE, "shop.example", length=True), "stranger"),
        (lambda: signed(NOTE, "shop.example", length=True) + b"Buy pills.\n", "dmarc_fail"),
        (lambda: signed(NOTE, "other.example"), "dmarc_fail"),
        (
            lambda: signed(NOTE, "shop.example").replace(b"\n\n", b"\nodd\nFrom: a@b\n\n"),
            "dmarc_fail",
        ),
        (lambda: signed(NOTE, "shop.example", signature_algorithm=b"rsa-sha1"), "dmarc_fail"),
        (lambda: b"DKIM-Signature: d=shop.example; h=\xff; i=;\n" + NOTE, "dmarc_fail"),
        (lambda: b"From: boss@shop.example\n" + signed(NOTE, "shop.example"), "dmarc_fail"),
        (lambda: signed(NOTE.replace(b"shop.example", b"shop.co.uk"), "co.uk"), "unverified"),
    ],
)
def test_dkim_proves_from_only_with_an_aligned_signature_over_the_whole_message(
    standing, make, expected
):
    assert standing(make()) == expected


@pytest.mark.parametrize(
    ("records", "unsigned", "by_subdomain"),
    [
        ([], "unverified", "stranger"),
        (["v=spf1 -all", "v=DMARC1;p=none"], "unverified", "stranger"),
        ([f"{REJECT}; adkim = S"], "dmarc_fail", "dmarc_fail"),
        ([f"{REJECT}; aspf=s"], "dmarc_fail", "stranger"),
        ([REJECT, "v=DMARC1; p=none"], "unverified", "stranger"),
        (["v=DMARC1; p=sometimes"], "unverified", "stranger"),
        (FAILING, "unknown", "unknown"),
    ],
)
def test_the_dmarc_record_says_what_is_expected(standing, dns, records, unsigned, by_subdomain):
    dns.records["_dmarc.shop.example", "TXT"] = records
    assert standing(NOTE) == unsigned
    assert standing(signed(NOTE, "news.shop.example")) == by_subdomain
    assert standing(signed(NOTE, "shop.example")) == "stranger"


def test_a_subdomain_falls_under_its_organisations_record(standing):
    assert standing(NOTE.replace(b"@shop", b"@a.b.shop")) == "dmarc_fail"


@pytest.mark.parametrize(
    ("author", "records", "action"),
    [
        ("shop", {"shop": "p=reject"}, "tag"),
        ("shop", {"shop": "P=Quarantine; pct=50; sp=none"}, "tag"),
        ("shop", {"shop": "p=none; sp=reject"}, "accept"),
        ("shop", {"shop": "p=reject; pct=0"}, "accept"),
        ("shop", {"shop": "p=quarantine; t=y"}, "accept"),
        ("shop", {"shop": "p=reject; sp=never; rua=mailto:a@shop.example"}, "accept"),
        ("news.shop", {"shop": "p=reject; sp=none"}, "accept"),
        ("news.shop", {"shop": "p=none; np=reject"}, "accept"),
        ("unused.shop", {"shop": "p=none; np=reject"}, "tag"),
        ("a.news.shop", {"news.shop": "p=reject"}, "tag"),
        ("a.news.shop", {"news.shop": "p=reject", "shop": "p=none"}, "accept"),
        ("a.news.shop", {"news.shop": "p=reject; psd=n", "shop": "p=none"}, "tag"),
        ("a.news.shop", {"news.shop": "p=none", "shop": "p=reject; psd=y"}, "accept"),
        ("a.news.shop", {"shop": "p=reject; psd=y"}, "tag"),
        ("a." * 30 + "shop", {"shop": "p=reject"}, "tag"),
    ],
)
def test_a_failure_is_tagged_only_under_a_policy_that_the_tree_walk_finds(
    site, dns, author, records, action
):
    del dns.records["_dmarc.shop.example", "TXT"]
    dns.records |= {(f"_dmarc.{x}.example", "TXT"): [f"v=DMARC1; {records[x]}"] for x in records}
    verdict = site(verify=True).judge(NOTE.replace(b"@shop", f"@{author}".encode()), ELSEWHERE)
    standing = "dmarc_fail" if action == "tag" else "unverified"
    assert (verdict.action, verdict.standing) == (action, standing)
    assert sum(kind == "TXT" for _, kind in set(dns.questions)) <= 8


@pytest.mark.parametrize(
    "boundary", ["_dmarc.news.shop.example psd=n", "_dmarc.shop.example psd=y"]
)
def test_a_declared_boundary_keeps_two_parts_of_a_domain_apart(standing, dns, boundary):
    name, tag = boundary.split()
    dns.records[name, "TXT"] = [f"{REJECT}; {tag}"]
    assert standing(signed(NOTE, "news.shop.example")) == "dmarc_fail"


def test_a_public_suffix_is_verified_by_itself_and_not_by_a_customer(standing, dns):
    dns.records |= key_records("iki.fi", "eve.iki.fi")
    raw = NOTE.replace(b"shop.example", b"iki.fi")
    assert standing(signed(raw, "iki.fi")) == "stranger"
    assert standing(signed(raw, "eve.iki.fi")) == "unverified"


@pytest.mark.parametrize(
    ("old", "new", "identity", "expected"),
    [
        ("p=", "p = ", None, "stranger"),
        ("k=rsa", "s=email : tlsrpt", None, "stranger"),
        ("k=rsa", "s=tlsrpt", None, "dmarc_fail"),
        ("k=rsa", "h=sha1:sha256", None, "stranger"),
        ("k=rsa", "h=sha1", None, "dmarc_fail"),
        ("k=rsa", "t=y", None, "unverified"),
        ("k=rsa", "t=s", b"ann@shop.example", "stranger"),
        ("k=rsa", "t=s", b"@news.shop.example", "dmarc_fail"),
        ("p=", "p=; n=", None, "dmarc_fail"),
    ],
)
def test_a_keys_tags_are_honoured(standing, dns, old, new, identity, expected):
    question = "rsa._domainkey.shop.example", "TXT"
    dns.records[question] = [dns.records[question][0].replace(old, new, 1)]
    assert standing(signed(NOTE, "shop.example", identity=identity)) == expected


def test_a_genuine_message_that_was_cut_short_is_not_accused(standing):
    raw, cut = signed(NOTE, "shop.example"), Envelope("192.0.2.9", "a@b.org", truncated=True)
    assert standing(raw[:-5], cut) == "unknown"
    assert standing(raw.replace(b"Hello", b"Pay now"), cut) == "dmarc_fail"


def test_a_large_body_is_checked_too(standing):
    padding = (b"x" * 999 + b"\n") * 11_000
    assert standing(signed(NOTE + padding, "shop.example")) == "stranger"
    assert standing(signed(NOTE, "shop.example") + padding) == "dmarc_fail"


def junk(count, domain="shop.example"):
    """Made-up signatures, which are right about the body."""
    field = (
        signed(NOTE, "shop.example").removesuffix(NOTE).replace(b"shop.example", domain.encode())
    )
    return b"".join(field.replace(b"s=rsa", b"s=k%d" % n) for n in range(count)) + NOTE


@pytest.mark.parametrize(
    ("make", "sender", "answer", "gives_up"),
    [
        (lambda: junk(5), "x@other.example", [f"{n}" for n in range(400)], True),
        (lambda: junk(5), "x@other.example", SILENT, True),
        (lambda: junk(1, "lame.shop.example"), "x@other.example", FAILING, True),
        (lambda: NOTE, "x@lame.shop.example", SILENT, True),
        (lambda: junk(1, "example"), "x@other.example", FAILING, True),
        (
            lambda: b"X-Pad: x\n" * 900 + b"X-Long: " + b"x" * 300_000 + b"\n" + NOTE,
            "",
            None,
            False,
        ),
        (lambda: junk(1) + b"\n" * 600_000 + b".\n", "x@other.example", None, False),
        (lambda: NOTE.replace(b">\n", b">, eve@other.example\n", 1), "x@b.example", None, False),
        (lambda: NOTE.replace(b"Ann", b"Ann" + b"\n " * 2000), "", None, False),
        (lambda: NOTE.replace(b"Ann", b"Ann " + b"(" * 900 + b")" * 900), "", None, False),
        (lambda: NOTE.replace(b"Ann", b"Ann ("), "", None, False),
        (lambda: b"X-Pad: x\n" * 2000 + NOTE, "", None, False),
    ],
)
def test_a_forger_gains_nothing_by_making_the_check_fail(site, dns, make, sender, answer, gives_up):
    dns.otherwise = {"TXT": answer}
    dns.records["9.100.51.198.bl.example", "A"] = ["127.0.0.2"]
    judge = site(verify=True, client_lists=["bl.example"])
    judge.senders.dns.resolver.seconds = 1 if answer == SILENT else 60
    verdict = judge.judge(make(), Envelope("198.51.100.9", sender, helo=""))
    assert (verdict.action, verdict.standing) == ("tag", "listed")
    assert "dmarc=fail" in verdict.note
    assert ("dns" in verdict.without) == gives_up


def test_other_authors_do_not_crowd_out_the_forged_one(site):
    raw = b"From: a@a.example, b@b.example, c@c.example\n" + NOTE
    assert site(verify=True).judge(raw, ELSEWHERE).is_spam


def test_a_padded_from_field_accuses_no_genuine_sender(standing):
    raw = NOTE.replace(b"Ann", b"Ann" + b"\n " * 2000)
    assert standing(raw, Envelope("192.0.2.1", "b@shop.example")) == "unverified"


def test_an_outage_of_the_domains_own_key_accuses_nobody_and_proves_nobody(site, dns):
    dns.records["rsa._domainkey.shop.example", "TXT"] = FAILING
    sender = Evidence(site(verify=True), Mail(signed(NOTE, "shop.example"), ELSEWHERE)).sender
    assert (sender.standing, sender.verification) == ("unknown", "unproven")
    assert Evidence(site(verify=True), Mail(NOTE)).sender.verification == "unchecked"
    assert Evidence(site(), Mail(NOTE, ELSEWHERE)).sender.verification == "unchecked"


def test_many_signatures_cost_few_queries_and_hide_no_aligned_one(standing, dns):
    raw = signed(NOTE, "shop.example")
    field = raw.removesuffix(NOTE)
    copies = b"".join(field.replace(b"s=rsa", b"s=k%d" % n) for n in range(15))
    assert standing(copies + raw) == "dmarc_fail"
    assert sum("_domainkey" in name for name, _ in set(dns.questions)) == MAX_SIGNATURES
    assert standing(copies.replace(b"shop", b"other") + raw) == "stranger"


@pytest.mark.parametrize("block_bytes", [1, 3, 1000])
def test_the_body_is_canonicalised_as_dkimpy_does_it(monkeypatch, block_bytes):
    monkeypatch.setattr(dkim, "BLOCK_BYTES", block_bytes)
    chance = random.Random(6376)
    pieces = [b" ", b"\t", b"\r\n", b"\r\n", b"a", b"\r", b" " * 17, b" " * 300]
    for _ in range(1000):
        body = b"".join(chance.choices(pieces, k=chance.randrange(9))) + b"\r\n"
        for form in (Relaxed, Simple):
            blocks = dkim.canonical_body(memoryview(body), form is Relaxed)
            assert b"".join(blocks) == form.canonicalize_body(body)


def test_a_long_run_of_spaces_is_verified(standing):
    """dkimpy's own way would take over an hour."""
    raw = signed(NOTE, "shop.example").replace(b"See you", b"See" + b" " * 2_000_000 + b"you")
    assert standing(raw) == "stranger"


@pytest.mark.parametrize(
    ("said", "expected", "asks"),
    [
        ("dkim=pass header.d=shop.example", "stranger", False),
        ("dmarc=fail header.from=shop.example", "dmarc_fail", True),
        ("dkim=none", "stranger", True),
    ],
)
def test_we_check_only_what_the_trusted_host_left_open(site, dns, said, expected, asks):
    judge = site({"trusted_authserv_ids": ["mx.example.org"]}, verify=True)
    raw = f"Authentication-Results: mx.example.org; {said}\n".encode() + NOTE
    assert judge.judge(raw, Envelope("192.0.2.1", "b@shop.example")).standing == expected
    assert bool(dns.questions) == asks


def test_our_own_proof_serves_the_allow_list(site):
    judge = site({"allow": ["shop.example"]}, verify=True)
    assert judge.judge(signed(NOTE, "shop.example"), ELSEWHERE).reason == "allowed_sender"
    verdict = judge.judge(signed(NOTE, "shop.example") + b"P.S.\n", ELSEWHERE)
    assert verdict.reason == "dmarc_policy"
    assert "the body was changed after signing" in verdict.note


def test_no_query_is_made_until_told_nor_for_mail_that_passes_unscored(site, dns):
    raw = signed(NOTE, "shop.example")
    assert not site().may_block
    assert site().judge(raw, ELSEWHERE).standing == "unknown"
    site(verify=True).judge(raw, Envelope("192.0.2.1", "a@b.org", authenticated=True))
    assert dns.questions == []


def test_check_loads_no_dns_library_until_told():
    command = [sys.executable, "-X", "importtime", "-m", "ubefilter", "check", "-"]
    log = run(command, input=NOTE, capture_output=True, check=True).stderr.decode()
    imported = {line.split()[-1].partition(".")[0] for line in log.splitlines()}
    assert "numpy" in imported
    assert not imported & {"dns", "dkim", "spf", "cryptography"}
