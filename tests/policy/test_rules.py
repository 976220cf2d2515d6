"""The admin's rules: what they read, how they combine, and which are refused."""

import base64
import random
import subprocess
import sys
from unicodedata import normalize

import pytest
import re2

from ubefilter.config.limits import Limits
from ubefilter.config.rule_conditions import parse_condition
from ubefilter.config.rules import Rule
from ubefilter.config.site import load_config
from ubefilter.errors import UbefilterError
from ubefilter.message.attachments import Attached
from ubefilter.message.mail import Envelope
from ubefilter.message.mime import Message
from ubefilter.policy.rule_fields import Fields
from ubefilter.policy.rules import Rules

HTML = '<p>Pay the <b>cus</b>toms\n\n fee</p><a href="https://pay.example.ru/a?b=1&amp;c">here</a>'
MAIL = (
    b"Return-Path: <bounce@mailer.example>\n"
    b"From: =?utf-8?q?Caf=C3=A9_=3Cboss=40example=2Eorg=3E?= <post@courier.example>\n"
    b"To: one@example.org,\n\tTwo <two@example.org>\n"
    b"Received: from a.example\nReceived: from b.example\n"
    b"Subject: =?utf-8?q?Your_parcel_f=C3=BCr?=\n today\n"
    b'Content-Type: multipart/mixed; boundary="b"\n\n'
    b"--b\nContent-Type: text/html\nContent-Transfer-Encoding: base64\n\n"
    + base64.encodebytes(HTML.encode())
    + b"--b\nContent-Type: text/plain; charset=iso-8859-1\n\n"
    b"A wrapped\n  line in Z\xfcrich.\n\n"
    b"See (http://plain.example/x), http://%63oded.example or www.bare.example.\n--b--\n"
)


def hits(rules, raw=MAIL, **envelope):
    return Rules(rules).match(Message(raw, Limits()), Envelope(**envelope))


def rule(name, matches, field="subject", **keys):
    return Rule(name=name, field=field, matches=matches, **keys)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    ("field", "pattern", "is_found"),
    [
        ("Subject", "^Your parcel für today$", True),
        ("subject", "PARCEL", False),
        ("subject", "(?i)PARCEL FÜR", True),
        ("subject:raw", r"=\?utf-8\?q", True),
        ("received", r"^from b\.example$", True),
        ("received", r"a\.example\s+from", False),
        ("x-missing", "^$", True),
        ("x-missing", ".", False),
        ("x-missing", "^(none|)$", True),
        ("subject", "parcel(s|) f", True),
        ("from:address", r"^post@courier\.example$", True),
        ("from:address", "boss@", False),
        ("from:name", "^Café <boss@", True),
        ("to:address", "^two@", True),
        ("envelope-sender", r"^bounce@mailer\.example$", True),
        ("headers", "^Subject: Your parcel für today$", True),
        ("headers:raw", r"org,\n\tTwo", True),
        ("body", "Pay the customs fee", True),
        ("body", "^A wrapped line in Zürich.$", True),
        ("body", "Zürich.*See", False),
        ("body", "(?s)Zürich.*See", True),
        ("body", "parcel|<b>", False),
        ("body:raw", "<b>cus", True),
        ("link", r"^https://pay\.example\.ru/a\?b=1&c$", True),
        ("link", r"^http://plain\.example/x$", True),
        ("link", r"^http://www\.bare\.example$", True),
        ("link", r"\.ru/[^@]*plain", False),
        ("link", r"//coded\.example", True),
        (("subject", "body"), "customs", True),
    ],
)
def test_a_pattern_is_searched_for_in_the_fields_decoded_text(field, pattern, is_found, line_end):
    rules = [
        rule("IS", pattern, field, points=1),
        rule("NOT", pattern, field, negate=True, points=1),
    ]
    assert hits(rules, MAIL.replace(b"\n", line_end)).names == ("IS" if is_found else "NOT",)


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("Payroll pay@example.org", "Payroll pay@example.org"),
        ("Doe, John", "Doe, John"),
        ("=?utf-8?q?D=C3=B6e,_John?=", "Döe, John"),
        ("Shop [News] :(", "Shop [News] :("),
        (r'"Jo \"J\" Doe"', 'Jo "J" Doe'),
        ('"Jo <jo@example.org>"', "Jo <jo@example.org>"),
        ("Voilà", "Voilà"),
    ],
)
def test_a_senders_name_is_never_taken_for_the_address(written, name):
    message = Message(f"From: {written} <a@other.example>\n\n".encode(), Limits())
    fields = Fields(message, Envelope())
    assert (fields.text("from:name"), fields.text("from:address")) == (name, "a@other.example")


FILES = (
    b"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nSee tool.exe\n"
    b"--b\nContent-Type: application/zip\n"
    b"Content-Disposition: attachment; filename*=utf-8''Pru%CC%88fung.img\n\nAA\n"
    b'--b\nContent-Type: text/plain; name="=?utf-8?b?cnVuLmJhdA==?="\n\nhello\n--b--\n'
)


@pytest.mark.parametrize(
    ("pattern", "raw", "is_found"),
    [
        (r"^Prüfung\.img$", FILES, True),
        (r"^run\.bat$", FILES, True),
        (r"\.exe|img\srun", FILES, False),
        (".*", MAIL, False),
    ],
)
def test_attachment_is_each_files_decoded_name(pattern, raw, is_found):
    assert bool(hits([rule("FILE", pattern, "attachment", points=1)], raw).names) == is_found


def test_a_pdfs_text_counts_as_body_and_its_links_as_links():
    message = Message(b"Subject: a\n\nb\n")
    message.attached = Attached("Call our\nhelp desk", ("http://a.top/",), ("http://qr.top/",))
    rules = [
        rule("TEXT", "our help", "body", points=1),
        rule("LINK", "//a.top", "link", points=1),
        rule("QR", "//qr.top", "link", points=1),
    ]
    assert Rules(rules).match(message, Envelope()).names == ("TEXT", "LINK", "QR")


@pytest.mark.parametrize("field", ["subject", "body", "body:raw", "spamassassin:body"])
@pytest.mark.parametrize(("typed", "sent"), [("NFC", "NFD"), ("NFD", "NFC"), ("NFD", "NFD")])
def test_an_accent_matches_however_it_is_spelt(field, typed, sent):
    text = normalize(sent, f"{'x' * 98} Điện thoại 당첨 cadeau réservé")
    raw = f"Subject: {text}\nContent-Type: text/plain; charset=utf-8\n\n{text}\n".encode()
    pattern = normalize(typed, "Điện thoại 당첨 .* réservé")
    assert hits([rule("GIFT", pattern, field, points=1)], raw).names == ("GIFT",)


def test_a_colon_names_a_header_however_unusual():
    assert hits([rule("ODD", "a", "Ticket:", points=1)], b"Ticket: a\n\n").names == ("ODD",)


def test_a_stray_comma_hides_no_address():
    raw = b"To: one@example.org, two@example.org,\n\n"
    assert hits([rule("TO", "^two@", "to:address", points=1)], raw).names == ("TO",)


def test_the_envelopes_sender_counts_before_a_return_path_that_the_sender_wrote():
    rules = [rule("REAL", "^real@", "envelope-sender", points=1)]
    assert hits(rules, sender="<real@example.net>").names == ("REAL",)


def test_a_message_without_links_matches_no_pattern_for_links():
    assert not hits([rule("ANY", ".*", "link", points=1)], b"Subject: a\n\nb\n").names


def test_points_add_up_and_a_rule_counts_once():
    found = hits([rule("B", "e", ("subject", "body"), points=2.5), rule("A", "Your", points=-1)])
    assert (found.names, found.points, found.action) == (("B", "A"), 1.5, None)


@pytest.mark.parametrize(
    ("actions", "winner"), [("tag reject", "reject"), ("reject tag accept", "accept")]
)
def test_accept_wins_over_reject_and_reject_over_tag(actions, winner):
    found = hits([rule(action.upper(), "parcel", action=action) for action in actions.split()])
    assert (found.action, found.decider) == (winner, winner.upper())


def test_a_rule_that_only_serves_a_condition_is_not_named():
    rules = [
        Rule(name="OUTER", when="BOTH and not NEVER", points=2),
        Rule(name="BOTH", when="PARCEL && FEE"),
        rule("PARCEL", "parcel"),
        rule("FEE", "fee", "body"),
        rule("NEVER", "lottery"),
    ]
    assert hits(rules).names == ("OUTER",)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("A or C and D", 1),
        ("(A || C) && D", 0),
        ("A + B + C >= 2", 1),
        ("!A + B", 1),
        ("not A + B > 2", 1),
        ("2 * A + .5*B - C == 2.5", 1),
        ("A - B - A", -1),
        ("-A + 3", 2),
        (" || ".join(["C"] * 5000 + ["A"]), 1),
    ],
    ids=lambda value: str(value)[:30],
)
def test_conditions_count_a_match_as_one(text, value):
    assert parse_condition(text).value({"A", "B"}) == value


def test_many_rules_at_once_match_what_each_matches_alone():
    rng = random.Random(0)
    pieces = ["ab", "Ba", "cab", "é", "É", "k", "[ab]", "(?:c|ba)", ".*", "b?", "a+", r"\b", " "]
    rules, alone = [], {}
    for number in range(2500):
        name, negate = f"R{number}", rng.random() < 0.1
        pattern = rng.choice(["", "(?i)", "^"]) + "".join(rng.choices(pieces, k=rng.randint(1, 4)))
        rules.append(rule(name, pattern, points=1, negate=negate))
        alone[name] = (re2.compile(pattern), negate)
    trios = {f"M{number}": rng.sample(sorted(alone), 2) for number in range(50)}
    for at, (name, trio) in enumerate(trios.items()):
        trio.append(f"M{at - 1}" if at else "R0")
        rules.insert(0, Rule(name=name, when="{} + !{} + {} == 2".format(*trio), points=1))
    together = Rules(rules)
    for _ in range(25):
        subject = "".join(rng.choices("aabbcABéÉK\u212a ", k=rng.randint(0, 12))).strip()
        plain = subject.replace("\u212a", "K")
        expected = {name for name, (each, no) in alone.items() if bool(each.search(plain)) != no}
        for name, (first, second, third) in trios.items():
            if (first in expected) + (second not in expected) + (third in expected) == 2:
                expected.add(name)
        message = Message(f"Subject: {subject}\n\n".encode(), Limits())
        assert set(together.match(message, Envelope()).names) == expected


def test_rules_too_large_for_one_pass_all_still_match():
    rng = random.Random(0)
    words = [rng.randbytes(400).hex() for _ in range(400)]
    each = [rule(f"R{at}", word, "body", points=1) for at, word in enumerate(words)]
    rules = Rules(each, Limits(cpu_seconds=60))
    assert len(rules._searches["body"]) > 1
    message = Message(f"\n{' '.join(words)}".encode(), Limits())
    assert rules.match(message, Envelope()).points == len(words)


def test_a_pattern_that_makes_other_engines_backtrack_for_ever_is_answered():
    raw = b"\n" + b"a" * 200_000 + b"!"
    assert not hits([rule("SLOW", "^(a+)+$", "body", points=1)], raw).names


def test_the_engine_is_not_imported_without_rules():
    code = "import sys, ubefilter.policy.rules as r; r.Rules(()); sys.exit('re2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("field = 'body'\nmatches = '(a'\npoints = 1", "missing )"),
        ("field = 'body'\nmatches = 'a(?!b)'\npoints = 1", "no look-around"),
        ("field = 'body'\nmatches = '(a)\\1'\npoints = 1", "no back-references"),
        ("field = 'body'\nmatches = '\\pL{900}'\npoints = 1", "too large"),
        ("field = 'body'\nmatches = \"\\bfee\"\npoints = 1", "'single quotes'"),
        ("field = 'body'\nmatches = '/fee/i'\npoints = 1", "'(?i)fee'"),
        ("field = 'body'\nmatches = ''\npoints = 1", "a pattern in `matches`"),
        ("field = 'body'\nmatches = 'fee|toll|'\naction = 'reject'", "every message"),
        ("field = 'body'\nmatches = '(?i)(fee||toll)'\npoints = 1", "every message"),
        ("field = 'body'\nmatches = '(?i)|fee'\npoints = 1", "every message"),
        ("field = 'URL'\nmatches = 'a'\npoints = 1", "Write 'link'"),
        ("field = 'uri'\nmatches = 'a'\npoints = 1", "Write 'link'"),
        ("field = 'from:addr'\nmatches = 'a'\npoints = 1", ":address"),
        ("field = 'File_Name'\nmatches = 'a'\npoints = 1", "Write 'attachment'"),
        ("field = 'attachment:name'\nmatches = 'a'\npoints = 1", "Write 'attachment'"),
        ("field = 'envelope_sender'\nmatches = 'a'\npoints = 1", "Write 'envelope-sender'"),
        ("field = 'mail-from'\nmatches = 'a'\npoints = 1", "Write 'envelope-sender'"),
        ("field = 'client-ip'\nmatches = 'a'\npoints = 1", "policy.deny"),
        ("field = 'Subjet'\nmatches = 'a'\npoints = 1", 'write "Subjet:"'),
        ("field = 'reply_to'\nmatches = 'a'\npoints = 1", "no field"),
        ("field = 'subject,body'\nmatches = 'a'\npoints = 1", "no field"),
        ("field = 'spamassassin:link'\nmatches = 'a'\npoints = 1", "no field"),
        ("field = 5\nmatches = 'a'\npoints = 1", "text in quotes or a list"),
        ("field = 'body'\nmatches = 'a'", "does nothing"),
        ("field = 'body'\nmatches = 'a'\nscore = 1", "`points`"),
        ("field = 'body'\nmatches = 'a'\npoints = nan", "from -1000 to 1000"),
        ("field = 'body'\nmatches = 'a'\naction = 'drop'", "'accept', 'reject', 'tag'"),
        ("field = 'body'\nmatches = 'a'\naction = 'tag'\npoints = 1", "not both"),
        ("when = 'OTHER'\npoints = 1", "no such rule"),
        ("when = 'not FEE'\npoints = 1", "circle"),
        ("when = 'A B'\npoints = 1", "needs an operator at 'B'"),
        ("when = '(A and'\npoints = 1", "at its end"),
        (f"when = '{'(' * 500}A'\npoints = 1", "nested"),
        ("when = 'A'\npoints = 1\n[[rules]]\nname = 'FEE'\nwhen = 'A'", "two rules"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_rule_is_a_configuration_error_that_names_it(tmp_path, capfd, keys, said):
    path = tmp_path / "site.toml"
    path.write_text(f"[[rules]]\nname = 'FEE'\n{keys}\n")
    with pytest.raises(UbefilterError, match="FEE") as error:
        load_config(path)
    assert said in str(error.value)
    assert not capfd.readouterr().err
