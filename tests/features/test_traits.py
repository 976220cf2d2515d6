"""What is noticed of a message's sender, links and attachments. The mail is model-written."""

import random

import pytest

from harness.files import file_part, pdf, qr_image, saved
from ubefilter.features.document import Document
from ubefilter.features.settings import FeatureSettings
from ubefilter.features.traits import known_domains
from ubefilter.features.traits.catalogue import NUMBERS, TRAITS
from ubefilter.features.traits.places import Kind, place
from ubefilter.features.traits.wording import PHRASES
from ubefilter.files import shipped
from ubefilter.message.mime import Message

HTML = "Content-Type: text/html\n"


def read(author="a@b.example", body="Hello.", more="", to="bob@harlowbright.com", unproven=None):
    raw = f"From: {author}\nTo: {to}\n{more}\n{body}\n".encode()
    return Document(Message(raw), FeatureSettings(), is_unproven=unproven)


def traits(*args, **kwargs):
    return read(*args, **kwargs).profile.traits


def sentence(name, found):
    return TRAITS[NUMBERS[name]].sentence.format(found[name])


def with_file(data, name, author="a@b.example"):
    body = f"--b\n\nSee the file.\n--b\n{file_part(data, name)}\n--b--"
    return read(author, body, more="Content-Type: multipart/mixed; boundary=b\n")


@pytest.mark.parametrize(
    ("host", "kind"),
    [
        ("mail.paypal.com", Kind.FAMOUS),
        ("gmail.com", Kind.FREE_MAIL),
        ("anyone.pages.dev", Kind.HOSTING),
        ("storage.googleapis.com", Kind.HOSTING),
        ("forms.gle", Kind.HOSTING),
        ("ipfs.io", Kind.HOSTING),
        ("qzwv-com.translate.goog", Kind.HOSTING),
        ("bit.ly", Kind.SHORTENER),
        ("qzwv-notice.com", Kind.UNKNOWN),
        ("qzwv-notice.es", Kind.UNKNOWN),
        ("qzwv-notice.top", Kind.ABUSED),
        ("192.0.2.7", Kind.ADDRESS),
    ],
)
def test_a_host_has_its_kind(host, kind):
    assert place(host).kind is kind


def test_the_table_is_under_3_mb_and_seldom_knows_a_made_up_domain():
    assert (shipped("models") / known_domains.FILE_NAME).stat().st_size <= 3_000_000
    assert sum(bool(known_domains.marks(f"made-up-{n}.test")) for n in range(5000)) <= 5


@pytest.mark.parametrize(
    ("author", "said"),
    [
        ("DHL Express <a@qzwv.com>", "It calls itself DHL, but comes from a domain that few know."),
        (
            '"Wells-Fargo" <x@gmail.com>',
            "It calls itself Wells Fargo, but comes from a free mailbox.",
        ),
        (
            "\uff24\uff28\uff2c <a@qzwv.com>",
            "It calls itself DHL, but comes from a domain that few",
        ),
        ('"DHL <noreply@dhl.com>" <a@qzwv.com>', "It calls itself DHL, but comes from a domain"),
    ],
)
def test_a_borrowed_brand_is_put_in_words(author, said):
    assert sentence("brand-in-name", traits(author)).startswith(said)


@pytest.mark.parametrize("author", ["DHL <noreply@dhl.de>", "Amazon <a@mail.amazon.co.uk>"])
def test_a_brand_at_its_own_domain_is_not_accused(author):
    assert all(TRAITS[NUMBERS[name]].prior < 0 for name in traits(author))


@pytest.mark.parametrize(
    ("author", "trait"),
    [
        ("a@paypa1.com", "domain-like-brand"),
        ("a@rnicrosoft.com", "domain-like-brand"),
        ("a@harlowbright-inc.com", "domain-like-recipient"),
        ("a@hr-harlowbright.com", "domain-like-recipient"),
        ("a@p\u0430ypal.com", "domain-like-brand"),
        ("a@" + "p\u0430ypal.com".encode("idna").decode(), "domain-like-brand"),
        ("a@secure-paypal.qzwv.com", "brand-in-domain"),
        ("a@harlowbrigth.com", "domain-like-recipient"),
        ("a@harl0w-bright.com", "domain-like-recipient"),
        ("a@harlowbright.co", "domain-like-recipient"),
        ("a@" + "h\u0430rlowbright.com".encode("idna").decode(), "domain-like-recipient"),
        ("harlowbright.com Support <a@qzwv.com>", "name-of-recipient"),
        ("Prize Team", "from-malformed"),
        ("Jo <jo@qzwv.com>\nReply-To: other@gmail.com", "reply-to-free-mail"),
        ("jo@qzwv.com\nFrom: al@qzwv.com", "header-malformed"),
    ],
)
def test_a_sender_that_does_not_hang_together_is_noticed(author, trait):
    assert trait in traits(author)


@pytest.mark.parametrize(
    "author", ["a@harlowbright.de", "a@mail.harlowbright.com", "a@harlowbright-alumni.org"]
)
def test_the_sites_own_other_names_are_no_look_alikes(author):
    assert "domain-like-recipient" not in traits(author)


@pytest.mark.parametrize("label", ["xn--é", "xn--harlowbright-é", "xn--99999zzzz", "xn--"])
def test_a_domain_that_is_not_valid_punycode_is_judged_like_any_other(label):
    assert "from-unknown" in traits(f"a@{label}.com")
    assert "from-unknown" in traits(f"a@{label}x.com", to=f"b@{label}.com")


@pytest.mark.parametrize(
    ("author", "is_accused"),
    [
        ("Emma Norton <emma@qzwv.com>", False),
        ('"Schwab, Karl" <kschwab@qzwv.com>', False),
        ("Sales Follow-ups <a@qzwv.com>", False),
        ("Emma Norton <billing4471@gmail.com>", True),
        ("Norton Support <norton@qzwv.com>", True),
        ("Team Norton <team@qzwv.com>", True),
        ("My Norton <my@qzwv.com>", True),
        ("Banco Santander <banco@qzwv.com>", True),
        ("Parcel-UPS <a@qzwv.com>", True),
    ],
)
def test_a_surname_or_the_end_of_a_word_is_no_brand(author, is_accused):
    assert ("brand-in-name" in traits(author)) is is_accused


@pytest.mark.parametrize(
    "onward",
    ["url?q=https://qzwv.top/a", "url?q=https%3A%2F%2Fqzwv.top%2Fa", "amp/s/qzwv.top/a"],
)
def test_a_famous_sites_redirect_is_judged_by_where_it_leads(onward):
    found = traits(body=f"See https://www.google.com/{onward}")
    assert found["link-abused"] == "qzwv.top"
    assert "links-well-known" not in found


def test_an_obscure_link_gains_nothing_by_naming_famous_sites():
    onward = "?a=https://google.com&b=https://apple.com&c=https://paypal.com"
    assert traits(body=f"https://qzwv.top/{onward}") == traits(body="https://qzwv.top/")


@pytest.mark.parametrize("host", ["7.2.0.192.host.secureserver.net", "ip-10-0-0-5.ec2.internal"])
def test_a_host_that_is_named_by_its_address_is_a_sign_in_a_link_but_not_in_from(host):
    assert traits(body=f"See https://{host}/a")["link-address"] == host
    assert "from-abused" not in traits(f"root@{host}")


def test_a_list_that_rewrites_from_does_not_make_its_authors_suspect():
    post = "Reply-To: jo@gmail.com\nList-Id: <chat.qzwv.org>\n"
    found = traits("Jo Lind via Chat <chat@qzwv.org>", more=post, to="chat@qzwv.org")
    assert [name for name in found if TRAITS[NUMBERS[name]].prior > 0] == ["from-unknown"]
    assert "brand-in-name" in traits("DHL via Chat <chat@qzwv.org>", more=post)


def test_an_ordinary_word_is_no_misspelt_brand():
    assert "domain-like-brand" not in traits("anna@zeile.de")


@pytest.mark.parametrize(
    ("name", "is_disguised"),
    [("order.pdf.exe", True), ("Scan.JPG.html.", True), ("order.pdf.zip", False), ("a.exe", False)],
)
def test_a_program_or_page_with_a_documents_ending_is_in_disguise(name, is_disguised):
    assert ("attached-in-disguise" in with_file(b"MZ", name).profile.traits) is is_disguised


@pytest.mark.parametrize(
    ("page", "acts"),
    [(b'<input TYPE="password">', True), (b"<script>go()</script>", True), (b"<p>Hello", False)],
)
def test_an_attached_page_that_acts_is_told_from_one_that_only_shows(page, acts):
    assert ("attached-page-acts" in with_file(page, "a.html").profile.traits) is acts


@pytest.mark.parametrize(("host", "is_accused"), [("qzwv.com", False), ("qzwv-pay.com", True)])
def test_a_qr_code_that_leads_to_the_senders_own_site_is_no_sign(host, is_accused):
    code = saved(qr_image(f"https://{host}/ticket"), "PNG")
    assert ("qr-code" in with_file(code, "a.png", "a@qzwv.com").profile.traits) is is_accused


def test_an_unproven_famous_domain_earns_nothing():
    found = traits("PayPal <service@paypal.com>", unproven=True)
    assert sentence("brand-in-name", found).endswith(
        "nothing proves that it comes from paypal.com."
    )
    assert all(TRAITS[NUMBERS[name]].prior > 0 for name in found)
    assert b"paypal.com" not in read("service@paypal.com", unproven=True).texts["headers"]


def test_stored_mail_is_unproven_if_any_status_field_says_so():
    status = "X-Spam-Status: No, score=1.0 standing={} model=0123456789ab\n".format
    assert "from-famous" in traits("a@paypal.com", more=status("stranger"))
    assert "from-unproven" in traits("a@paypal.com", more=status("stranger") + status("dmarc_fail"))
    assert "from-unproven" in traits("a@paypal.com", more=status("stranger"), unproven=True)


def test_a_link_that_names_one_site_and_leads_to_another_is_put_in_words():
    found = traits(body='<a href="https://qzwv.top/x">https://www.paypal.com/login</a>', more=HTML)
    assert sentence("link-text-differs", found) == "A link says paypal.com, but leads to qzwv.top."


def test_a_newsletters_click_counter_says_nothing():
    found = traits(body='<a href="https://a.list-manage.com/1">www.qzwv.com</a>', more=HTML)
    assert not [name for name in found if name.startswith("link")]


def test_files_count_by_name_by_content_and_by_what_they_say():
    assert "attached-program" in with_file(b"MZ", "invoice.pdf.exe").profile.traits
    assert "attached-in-disguise" in with_file(saved(qr_image("x")), "invoice.pdf").profile.traits
    assert with_file(saved(qr_image("https://qzwv.top/a")), "a.png").profile.traits["qr-code"]
    document = with_file(pdf("Dear customer, call us", link="https://qzwv.top/a"), "a.pdf")
    assert {"says-greeting", "pdf-link", "text-only-in-pdf"} <= document.profile.traits.keys()


@pytest.mark.parametrize("name", ["invoice.exe.", "invoice.EXE . ", "invoice.exe "])
def test_a_program_counts_by_the_name_that_windows_gives_it(name):
    assert with_file(b"MZ", name).profile.traits["attached-program"] == "exe"


def test_alt_text_counts_beside_any_other_text():
    body = f"<p>{'Some plain words. ' * 30}</p><img src=a alt='Dear winner'>"
    assert "says-greeting" in traits(body=body, more=HTML)


@pytest.mark.parametrize("topic", PHRASES)
def test_each_phrase_is_found_under_its_topic(topic):
    for phrase in PHRASES[topic].split(","):
        assert f"says-{topic}" in traits(body=f"- {phrase.strip().title()} -"), phrase


def test_no_field_however_odd_gives_a_trait_outside_the_catalogue():
    rng = random.Random(0)
    pieces = [*'<>@"().,-_ \\', "xn--", "dhl", "gmail.com", "1.2.3.4", "é", "\u0130", "x" * 300]
    for _ in range(500):
        author, to, link = ("".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(3))
        document = read(
            author, f"<a href='http://{link}'>www.{to}</a>", HTML, to, rng.random() < 0.5
        )
        assert len(document.traits) == len(document.profile.traits)
