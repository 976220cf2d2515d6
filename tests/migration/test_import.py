"""`ubefilter import spamassassin`, on model-written settings."""

import os
import random

import pytest

from harness.cli import json_lines, only_error, ubefilter
from harness.files import file_part, pdf
from harness.mail import ham, spam
from ubefilter.config.limits import Limits
from ubefilter.config.site import load_config
from ubefilter.errors import UbefilterError
from ubefilter.message.mail import Envelope
from ubefilter.message.mime import Message
from ubefilter.migration.spamassassin.settings import import_settings
from ubefilter.migration.spamassassin.writing import as_toml
from ubefilter.policy.lists import AccessLists
from ubefilter.policy.rules import Rules

LOCAL_CF = r"""# Our settings
required_score 4.5
rewrite_header Subject [SPAM _SCORE_]
trusted_networks 192.0.2.
whitelist_from  friend@partner.example *@*.school.example   # since May
welcomelist_auth *@bank.example
blacklist_from *@bad.example sales-*@shop.example
bayes_sql_password hunter2

score    LOCAL_PARCEL 2.5
header   LOCAL_PARCEL Subject =~ /parcel .* fee/i
describe LOCAL_PARCEL It's a "fee"
body     __PAY /pay \#\d+/
uri      __TOP m{^https?://[^/]+\.top/}i
meta     LOCAL_BOTH (__PAY && !__TOP)
score    LOCAL_BOTH 1 2 3 4
"""
PARTS = "Content-Type: multipart/mixed; boundary=b\n\n--b\n\n"
HTML = "Content-Type: text/html\n\n"
REPORT = "Content-Type: message/delivery-status\n\n"
QUOTED = "Content-Transfer-Encoding: quoted-printable\n\n"
LONG = "some words\n" * 3000
ABC = "body __A /a/\nbody __B /b/\nbody __C /c/\n"
FILE = (
    "Content-Type: multipart/mixed; boundary=b\n\n--b\n"
    'Content-Type: application/zip; name="NAME"\n'
    'Content-Disposition: attachment; filename="NAME"\n\nAA\n--b--\n'
)


def with_file(name):
    return FILE.replace("NAME", name)


@pytest.fixture
def imported(tmp_path):
    """The configuration as loaded, and the reasons for each line that was left out."""

    def convert(text, name="local.cf"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        settings = import_settings([tmp_path / name])
        (tmp_path / "new.toml").write_text(as_toml(settings))
        config = load_config(tmp_path / "new.toml")
        AccessLists(config)
        return config, {line.number: " ".join(why) for line, why in settings.notes.left_out.items()}

    return convert


def matched(config, raw):
    message = Message(raw.encode(), Limits())
    return Rules(config.rules).match(message, Envelope())


def test_the_result_works_as_it_stands_and_names_what_it_left_out(tmp_path, small_model):
    (tmp_path / "local.cf").write_text(
        LOCAL_CF + "dns_available no\nunwelcomelist_auth *@bank.example"
    )
    out = tmp_path / "new.toml"
    result = ubefilter("import", "spamassassin", tmp_path / "local.cf", "--out", out)
    for text in (result.stdout, out.read_text()):
        assert "local.cf:2: required_score 4.5" in text
        assert "local.cf:8: bayes_sql_password" in text
        assert "hunter2" not in text

    def sent_by(address, raw):
        return b"From: %s\n%s" % (address, raw.partition(b"\n")[2])

    mail = [
        sent_by(b"head@www.school.example", spam(1)),
        sent_by(b"head@school.example", spam(1)),
        sent_by(b"anyone@bad.example", ham(1)),
        sent_by(b"anyone@sub.bad.example", ham(1)),
        sent_by(b"Sales-7@shop.example", ham(1)),
    ]
    for number, raw in enumerate(mail):
        (tmp_path / f"{number}.eml").write_bytes(raw)
    out.write_text(f'state_dir = "state"\n{out.read_text()}')
    paths = sorted(tmp_path.glob("*.eml"))
    verdicts = json_lines("check", "--config", out, "--model", small_model, *paths)
    # SpamAssassin tags what it blocks, so the import must not begin to reject it.
    assert [each["action"] for each in verdicts] == ["accept", "tag", "tag", "accept", "tag"]


def test_lists_rules_and_the_subject_tag_carry_over(imported):
    config, left_out = imported(LOCAL_CF)
    policy = config.policy
    assert policy.allow_unverified == ("friend@partner.example", ".school.example")
    assert (policy.allow, policy.deny) == (("bank.example",), ("bad.example",))
    assert (policy.subject_tag, policy.trusted_networks) == ("[SPAM]", ())
    assert config.senders.verify
    assert sorted(left_out) == [2, 8]
    assert config.senders.relays == ("192.0.2.0/24",)
    hits = matched(config, "Subject: Parcel and fee\n\nPlease pay\n#12.\n")
    assert (hits.names, hits.points) == (("LOCAL_PARCEL", "LOCAL_BOTH"), 6.5)
    assert hits.rules[0].description == 'It\'s a "fee"'


@pytest.mark.parametrize(
    "saved",
    [
        LOCAL_CF.replace("\n", "\r\n").encode(),
        LOCAL_CF.encode("utf-8-sig"),
        LOCAL_CF.replace("May", "März").encode("latin-1"),
        LOCAL_CF.replace("\n", " \n\t").replace("whitelist_from  ", "WelcomeList-From\t").encode(),
    ],
    ids=["crlf", "bom", "latin-1 comment", "blanks and case"],
)
def test_how_the_file_was_saved_makes_no_difference(imported, saved):
    assert imported(saved) == imported(LOCAL_CF)


@pytest.mark.parametrize(
    ("test", "hit", "miss"),
    [
        ("body R /free money/", "Subject: free money\n\n", "X: free money\n\n"),
        ("body R /free/\ntflags R nosubject", "\nfree", "Subject: free\n\n"),
        ("body R /one.*two/", "\none\ntwo", "\none\n\ntwo"),
        (r"body R /f\xc3\xbcr/", "Subject: für\n\n", "Subject: fur\n\n"),
        (r"body R /[\x80-\xff]{3}/", "Subject: спам\n\n", "Subject: spam\n\n"),
        (r"body R / a [ ] b \h c/x", "\na b c", "\nab c"),
        (r"body R /\Aa{,2}b(?\#why)\Z/", "\nx\n\naab", "\naaab"),
        (r"rawbody R m!<font\s!i", "Content-Type: text/html\n\n<FONT a>", "\nfont "),
        (r"uri R /\.top\/$/", "\nhttp://a.top/ http://b.example/", "\n.top/"),
        ("header R Subject !~ /^Re:/", "To: a\n\n", "Subject: Re: a\n\n"),
        ("header R exists:X-Tool", "X-Tool:\n\n", "X-Tools: a\n\n"),
        (r"header R From:addr =~ /^a\@b\.example$/", "From: B <a@b.example>\n\n", "From: c@d\n\n"),
        ("header R From:name =~ /^Bank$/", 'From: "Bank" <a@b>\n\n', "From: Bank@b\n\n"),
        ("header R From:name =~ /@/", 'From: "c@d.org" <a@b>\n\n', 'From: "a@b" <a@b>\n\n'),
        ("header R From:name =~ /^A B$/", "From: \"'A  B'\" <a@b>\n\n", "From: A B <a\n\n"),
        ("uri R /a$/", "\nSee http://x.org/a~~ now", HTML + "<a href='http://x.org/a~~'>b</a>"),
        ("uri R /x.org/", HTML + "<form action=//x.org>", HTML + "<!-- <a href=//x.org> -->"),
        (
            "uri R m{^http://b.org/c&d}",
            HTML + '<td background="http://b.org/%63&amp;d">',
            "\nhttp://b.org/c&amp;d",
        ),
        ("uri R m{^http://b.org}", "\nhttp://a.org/?u=http://b.org", "\nhttp://a.org/?u=b.org"),
        ("body R /call us/", "\ncall us", file_part(pdf("call us"), "a.pdf")),
        ("body R /footer/", PARTS + "footer\n--b--\n", PARTS + "a\n--b--\nfooter\n"),
        ("header R Subject:raw =~ /koi8/", "Subject: =?koi8-r?q?a?=\n\n", "Subject: a\n\n"),
        ("header R ToCc =~ /sales/", "Cc: sales@a\n\n", "From: sales@a\n\n"),
        ("header R MESSAGEID =~ /x/", "Message-Id: <x@a>\n\n", "To: x\n\n"),
        ("header R EnvelopeFrom =~ /^x/", "Return-Path: <x@a>\n\n", "From: x@a\n\n"),
        ("header R ALL =~ /^X-A: b$/m", "To: a\nX-A: b\n\n", "To: X-A: b\nx-a: b\n\n"),
        ("header R Received =~ /^a/", "Received: a\n\n", "Received: b\nReceived: a\n\n"),
        ("header R Date =~ /^NONE$/ [if-unset: NONE]", "To: a\n\n", "Date: today\n\n"),
        ("body __A /a/\nbody __B /b/\nmeta R __A-__B>0", "\na", "\na b"),
        ("body __A /a/\nbody OFF /a/\nscore OFF 0\nmeta R __A && !OFF", "\na", "\nb"),
        (r"body R /\xd0[\x90-\xbf]/", "Subject: да\n\n", "Subject: für\n\n"),
        (r"body R /^f..r$/", "Subject: für\n\n", "Subject: fur\n\n"),
        (r"body R /wire\s+money/", "\nwire\nmoney", "\nwire\n\nmoney"),
        (r"body R /wire[^z]*money/", HTML + "wire<br>money", HTML + "<p>wire</p><p>money</p>"),
        (r"body R /^money & more/", HTML + "a<br><br><b>mo</b>ney &amp; more", "\na money & more"),
        (r"body R /money\W/", "\nmoney\n\nmore", "\nmoneys\n\nmore"),
        (r"body R /\smoney/", "\na money", "\na\n\nmoney"),
        (r"header R To:addr =~ /^b\@/", "To: b@x.org, a@x.org\n\n", "To: a@x.org, b@x.org\n\n"),
        (r"header R To:addr =~ /^b\@/m", "To: a@x.org\nTo: b@x.org\n\n", "To: ab@x.org\n\n"),
        ("header R X-Tag =~ /^b$/", "X-Tag: b\n\n", "X-Tag: a\nX-Tag: b\n\n"),
        ("header R X-Tag !~ /a$/", "X-Tag: a\nX-Tag: b\n\n", "X-Tag: b\nX-Tag: a\n\n"),
        (r"header R Subject =~ /sale\W/", "Subject: sale\n\n", "Subject: sales\n\n"),
        ("header R Subject:raw =~ /^ sale/", "Subject: sale\n\n", "Subject:sale\n\n"),
        (r"header R Subject:raw =~ /a\n\tb/", "Subject: a\n\tb\n\n", "Subject: a b\n\n"),
        ("header R X-Tag =~ /^no$/ [if-unset: no]", "To: a\n\n", "X-Tag:\n\n"),
        (r"uri R /^mailto:jo\@shop\.com$/", "\nAsk jo@shop.com.", "\nAsk jo@shop.nosuchtld."),
        (r"uri R m{^http://shop\.com/a$}", "\nSee shop.com/a.", "\nAsk jo@shop.com"),
        (
            r"mimeheader R Content-Type =~ /name=.*\.img\"/",
            with_file("a.img"),
            with_file("img.zip"),
        ),
        (
            r"mimeheader R Content-Disposition =~ /\.img\b/i",
            with_file("A.IMG"),
            with_file("a.imgs"),
        ),
        (ABC + "meta __S (__A+__B+__C)\nmeta R (__S >= 2)", "\na c", "\nb"),
        (ABC + "meta __S __A+__B\nmeta __T __C && __S\nmeta R __T > 1", "\na b c", "\na c"),
        (ABC + "meta __S (__A+__B > 1)\nmeta R __S + __C == 2", "\na b c", "\na b"),
        (ABC + "meta __S __A - 2*__B\nmeta R __S == 1", "\nb", "\nc"),
        (r"body R /^ money/", "\na\n\n  money", "\na\n\nmoney"),
        ("body R /money/", HTML + "mo<b title='>'>ney", HTML + "a</table money</th>"),
        ("body R /a b/", PARTS + "a\n--b\n\nb\n--b--\n", "Content-Type: text/x-vcard\n\na b"),
        ("body R /a b/", "Content-Type: text/rfc822-headers\n\na b", REPORT + "a b"),
        ("rawbody R /a b/", REPORT + "a b", "Content-Type: x/y\n\na b"),
        ("body R /a$/", PARTS + "a\n--b\nContent-Type: x/y\n\n--b\n\nb", PARTS + "a\n--b\n\nb"),
        pytest.param("body R /end/", f"\n{LONG}end", f"\n{LONG * 2}end", id="a long part"),
        (r"rawbody R /a \n/", QUOTED + "a=20\nb", QUOTED + "a \nb"),
        ("header R List-Id =~ /dev/", "List-Id: dev\n\n", "List-Id: =?utf-8?b?ZGV2?=\n\n"),
        ("uri R m{^http://b.org/c}", HTML + "<base href=http://b.org><a href=c>", "\nb.org,c"),
        ("uri R m{^http://b.org$}", "\n(see http://b.org)now", HTML + "<a href=/b.org>"),
        ("body R /^ba{2, 3}d/", "\nbaad", "\nbad"),
        ("blocklist_uri_host shop.com", "\nSee my.shop.com today", "\nSee myshop.com today"),
        ("body R /old/\nbody R /new/", "\nnew", "\nold"),
        ("if version >= 3.004\nbody R /a/\nelse\nbody R /b/\nendif", "\na", "\nb"),
        ("ifplugin My::Plugin::X\nbody R /a/\nelse\nbody R /b/\nendif", "\nb", "\na"),
        ("blocklist_subject win* prize", "Subject: A WINNER prize\n\n", "Subject: prize\n\n"),
        ("more_spam_to sales@*", "To: Sales@a.example\n\n", "To: presales@a.example\n\n"),
        ("blacklist_uri_host a.example", "\nhttp://w.a.example/", "\nhttp://a.example.org/"),
        ("blacklist_from *@localhost", "From: a@localhost\n\n", "From: localhost@a\n\n"),
    ],
)
def test_a_rule_keeps_its_sense(imported, test, hit, miss):
    config, _ = imported(test)
    assert len(matched(config, hit).names) == 1
    assert not matched(config, miss).names


@pytest.mark.parametrize(
    ("lines", "points"),
    [
        ("body R /a/", 1),
        ("body T_R /a/", 0.01),
        ("body R /a/\ntflags R net nice", -1),
        ("tflags T_R nice\nbody T_R /a/", -0.01),
        ("body R /a/\ntflags R nice\nscore R 2", 2),
        ("body R /a/\nscore R 2\nscore R (-0.5)", 1.5),
        ("body R /a/\nscore R 1 2 3 4\nuse_bayes 0", 2),
        ("body R /a/\nscore R 2,5", 1),
        ("body R /a/\nscore R 99999", 1000),
    ],
)
def test_a_rule_scores_as_it_did(imported, lines, points):
    assert matched(imported(lines)[0], "\na").points == points


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("body R /a(?!b)/\nscore R 2\ndescribe R x", "looks ahead"),
        (r"body R /(a)\1/", "refers back"),
        ("body R /(a/", "missing )"),
        ("body R /a#b/", "starts a comment"),
        ("mimeheader R Content-ID =~ /a/", "only an attachment's name"),
        ("mimeheader R Content-Type =~ /charset=koi8.*name/", "only an attachment's name"),
        ("header R ALL =~ /^$/m", "after the last line"),
        ("trusted_networks 0/0", "anyone could forge"),
        ("trusted_networks mx.example.org", "not an IP address"),
        ("meta R __S > 2\nmeta __S __A\nbody __A /a/\ntflags __A multiple", "counts once"),
        ("body R /<A>/\nreplace_rules R", "templates"),
        ("header R eval:check_rbl('a', 'b.example')", "own code"),
        ("header R X-Spam-Relays-External =~ /a/", "not in the message"),
        ("header R From:domain =~ /a/", ":domain"),
        ("header R Link =~ /a/", "not a header"),
        ("body 419_SCAM /a/\nscore 419_SCAM 2", "no digit first"),
        ("full R /a/", "no counterpart"),
        ("meta R __A && BAYES_99\nbody __A /a/", "BAYES_99"),
        ("meta R S\nmeta S R", "circle"),
        ("meta R __A > 2\nbody __A /a/\ntflags __A multiple", "counts once"),
        ("body R /a/\nscore R 0", "turns it off"),
        ("score URIBL_BLACK 5", "own rules"),
        ("whitelist_from example.org", "never matched"),
        ("whitelist_from a@b.example\nblocklist_from A@b.example", "cancel"),
        ("whitelist_auth a*@b.example", "no wildcard"),
        ("rewrite_header From spam", "Only the subject"),
        ("include missing.cf", "No such file"),
        ("endif", "no `if`"),
        ("no_such_setting 1\nbody\nscore", "no such setting"),
        ("body R /für/".encode("latin-1"), "UTF-8"),
    ],
)
def test_each_line_that_is_left_out_is_named_with_its_reason(imported, lines, said):
    config, left_out = imported(lines)
    assert not (config.rules or config.policy.allow or config.policy.allow_unverified)
    assert sorted(left_out) == list(range(1, len(lines.splitlines()) + 1))
    assert said in left_out[1]


@pytest.mark.parametrize(
    ("welcomed", "blocked", "said"),
    [
        ("whitelist_from *@shop.example", "ads@shop.example", "the more specific entry wins"),
        ("whitelist_from *@*.shop.example", "ads-*@eu.shop.example", "the welcome wins"),
        ("whitelist_auth *@shop.example", "ads@*", "the welcome wins"),
        ("whitelist_from desk?@shop.example", "*@shop.example", "the block wins"),
        ("whitelist_from *@shop.example", "*@eu.shop.example a@b.example", None),
    ],
)
def test_a_block_that_overlaps_a_welcome_is_reported(tmp_path, welcomed, blocked, said):
    (tmp_path / "local.cf").write_text(f"{welcomed}\nblacklist_from {blocked}")
    changed = import_settings([tmp_path / "local.cf"]).notes.changed
    found = [(line.number, why[0].rpartition("now ")[2]) for line, why in changed.items()]
    assert found == ([(2, f"{said}.")] if said else [])


def test_a_rule_that_may_match_differently_is_named_with_the_metas_that_use_it(tmp_path):
    lines = "uri __U /a/", "meta __M __U", "meta R __M", "body PLAIN /[^a]\\$/", "body S /^Hi$/"
    (tmp_path / "local.cf").write_text("\n".join(lines))
    settings = import_settings([tmp_path / "local.cf"])
    assert list(settings.notes.inexact.values()) == [["__U", "__M", "R"], ["S"]]
    assert "__U, __M, R" in as_toml(settings)


def test_relative_bases_do_not_pile_up(imported):
    config, _ = imported("uri R m{a/a/}")
    assert not matched(config, HTML + "<base href=a/>" * 100).names


def test_trusted_networks_become_relays_and_never_pass_unscored(imported):
    config, left_out = imported(
        "trusted_networks 203.0.113.1\nclear_trusted_networks\n"
        "trusted_networks !192.0.2.128/25 192.0.2.7/24 198.51/16\ninternal_networks [2001:db8::]/64"
    )
    assert config.senders.relays == ("192.0.2.0/25", "198.51.0.0/16", "2001:db8::/64")
    assert not (config.policy.trusted_networks or left_out)


def test_a_sum_that_is_written_out_is_not_said_to_be_left_out(imported):
    assert not imported(ABC + "meta __S __A+__B+__C\nmeta R __S > 1")[1]


def test_nothing_waits_for_a_pipe_or_a_device(imported, tmp_path):
    os.mkfifo(tmp_path / "pipe.cf")
    config, left_out = imported("include pipe.cf\ninclude /dev/zero\nbody R /a/")
    assert (len(config.rules), list(left_out)) == (1, [1, 2])
    assert "not a plain file" in left_out[1]
    for path in (tmp_path, tmp_path / "pipe.cf"):
        with pytest.raises(UbefilterError, match=r"pipe\.cf is"):
            import_settings([path])


def test_an_unfiltered_recipient_joins_the_defaults(imported):
    config, _ = imported("all_spam_to trap@example.org sales@*")
    assert config.policy.exempt_recipients == ("postmaster", "abuse", "trap@example.org", "sales@")


def test_a_verified_sender_never_becomes_an_unverified_one(imported):
    config, _ = imported("whitelist_from_rcvd *@a.example a.example\nblacklist_from *@a.example")
    assert (config.policy.allow, config.policy.allow_unverified) == (("a.example",), ())


def test_include_is_followed_once_and_never_from_a_users_file(imported, tmp_path):
    (tmp_path / "more.cf").write_text("body R /a/\ninclude local.cf")
    assert len(imported("include more.cf")[0].rules) == 1
    assert not imported("include more.cf", name="user_prefs")[0].rules


def test_text_from_the_file_cannot_write_settings(imported):
    config, _ = imported(
        "body R /'''\x7f\\\"/\ndescribe R \x0b\x1b\"\nfoo \u2028\x0c dry_run = true"
    )
    assert matched(config, "\n'''\x7f\"").names == ("R",)
    assert not config.policy.dry_run


def test_it_overwrites_nothing_and_writes_nothing_after_a_mistake(tmp_path):
    source, out = tmp_path / "local.cf", tmp_path / "new.toml"
    assert "cannot read" in only_error(ubefilter("import", "spamassassin", source, "--out", out))
    source.write_bytes(LOCAL_CF.encode("utf-16"))
    assert "UTF-8" in only_error(ubefilter("import", "spamassassin", source, "--out", out))
    assert not out.exists()
    source.write_text(LOCAL_CF)
    assert "exists" in only_error(ubefilter("import", "spamassassin", source, "--out", source))
    assert source.read_text() == LOCAL_CF


def test_the_milter_stays_on_the_socket_that_the_installer_chose(tmp_path):
    installed, out = tmp_path / "installed.toml", tmp_path / "new.toml"
    installed.write_text('[milter]\nlisten = "unix:/var/spool/postfix/ubefilter/milter.sock"')
    (tmp_path / "local.cf").write_text(LOCAL_CF)
    ubefilter("import", "spamassassin", tmp_path, "--out", out, "--config", installed)
    assert load_config(out).milter == load_config(installed).milter


def test_whatever_the_lines_say_the_result_loads(imported):
    rng = random.Random(0)
    lists = "whitelist_from blacklist_from whitelist_auth all_spam_to more_spam_to unwhitelist_from"
    lists += " blacklist_subject blacklist_uri_host"
    address = [
        "*",
        "?",
        "@",
        "*@",
        "*.",
        "a",
        "b.example",
        ".ru",
        "co.uk",
        "1.2",
        "ü",
        "+",
        "/",
        "'",
    ]
    pattern = [*r"a ( ) [ ] ^ $ * + ? | \ \b \x \xe9 \xc3\xa9 \c \Q \377 {2,} (?i) ' \# .".split()]
    for _ in range(20):
        lines = []
        for number in range(60):
            glob, body = (
                "".join(rng.choices(of, k=rng.randint(1, 4))) for of in (address, pattern)
            )
            test = rng.choice(
                ["body {} /{}/x", "uri {} m!{}!", "header {} ALL !~ /{}/ [if-unset: a]"]
            )
            lines += [f"{rng.choice(lists.split())} {glob}", test.format(f"R{number}", body)]
            lines.append(f"meta M{number} R{rng.randrange(60)} && !M{rng.randrange(60)}")
        config, _ = imported("\n".join(lines))
        assert Rules(config.rules)
