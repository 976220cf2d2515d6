"""Model-written mail with PDFs, images and other files."""

import base64
import io
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from PIL import Image, ImageOps

from harness.files import file_part, pdf, qr_image, saved
from tests.message.test_mime import everything, multipart, parse, shown
from ubefilter.budget import Budget, Stage
from ubefilter.message.attachments import MAX_FILES
from ubefilter.message.mime import Message

LINK = "https://pay.example/Now"
CODE = qr_image(LINK)
BASE64 = base64.b64encode(saved(CODE)).decode()
ENDLESS = pdf(drawing=b"/X6 Do", forms=[b"/X%d Do " % (n + 7) * 20 for n in range(10)])


@pytest.fixture(autouse=True)
def _no_file_that_ends_runs_out_of_time(monkeypatch):
    monkeypatch.setattr("ubefilter.message.attachments.FILE_SECONDS", 600)
    monkeypatch.setattr("ubefilter.message.attachments.MESSAGE_SECONDS", 6000)


def with_files(*files):
    return parse(multipart("\nSee the file", *map(file_part, files)))


def clear(image):
    black = Image.new("RGBA", image.size)
    black.putalpha(ImageOps.invert(image))
    return black


def on_page(image, size):
    page = Image.new("L", size, "white")
    page.paste(image, (100, 100))
    return page


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "a")
    return file.getvalue()


def test_a_pdf_gives_its_text_its_links_and_its_codes_but_no_page():
    text = "Überfällig: pay at www.written.example"
    message = with_files(pdf(text, "https://linked.example/", LINK))
    assert message.attached.text == text
    assert message.attached.links == ("https://linked.example/", "http://www.written.example")
    assert message.links == [LINK, *message.attached.links]
    assert ([page.visible for page in message.pages], message.body_links) == (["See the file"], [])
    assert message.budget.left_out == {}


@pytest.mark.parametrize(
    "make",
    [
        *(lambda kind=kind: saved(CODE, kind) for kind in ("PNG", "JPEG", "GIF", "WEBP", "BMP")),
        lambda: saved(clear(CODE)),
        lambda: saved(clear(CODE), "GIF"),
        lambda: saved(ImageOps.invert(CODE)),
        lambda: saved(CODE.convert("I").point(lambda grey: 200 * grey + 9000).convert("I;16")),
        lambda: saved(CODE.rotate(30, expand=True, fillcolor="white")),
        lambda: saved(qr_image(LINK, 1)),
        lambda: saved(on_page(qr_image(LINK, 8), (2480, 3508)).convert("RGB"), "PDF"),
        lambda: saved(on_page(CODE, (1920, 1080)).convert("RGBA")),
        lambda: saved(on_page(qr_image(LINK, 8), (2480, 3508)).convert("1")),
        # The sizes that the manual promises.
        lambda: saved(on_page(qr_image(LINK, 8), (4000, 4000))),
        lambda: saved(on_page(qr_image(LINK, 8), (3000, 2000)).convert("RGBA")),
        lambda: saved(on_page(CODE, (2000, 1000)).convert("RGB"), "WEBP"),
        lambda: saved(
            on_page(qr_image(LINK, 8), (4000, 2000)).convert("RGB"), "JPEG", progressive=True
        ),
        lambda: saved(on_page(qr_image(LINK, 12), (4000, 3000)).convert("RGB"), "JPEG"),
    ],
)
def test_a_qr_code_in_an_image_is_a_link(make):
    message = with_files(make())
    assert (message.links, message.budget.left_out) == ([LINK], {})


@pytest.mark.parametrize(
    "markup",
    [
        f'<img src="data:image/png;base64,{BASE64}">',
        f'<img src=" DATA:image/gif;BASE&#54;4,{BASE64[:50]}\n{BASE64[50:]}">',
        f'<img src="data:image/png,{quote(saved(CODE))}">',
        f'<td style="background:url(data:image/png;base64,{BASE64})">',
        "<b></b>" * 5000 + f'<img src="data:image/png;base64,{BASE64}">',
    ],
    ids=["plain", "disguised", "escaped", "style", "past-the-limits"],
)
def test_a_qr_code_in_a_data_uri_is_a_link(markup):
    assert parse(f"Content-Type: text/html\n\n{markup}").attached.qr_links == (LINK,)


@pytest.mark.parametrize(
    ("code", "links"),
    [
        ("pay.example/a", ("http://pay.example/a",)),
        ("HTTPS://PAY.EXAMPLE/A", ("HTTPS://PAY.EXAMPLE/A",)),
        ("Ticket 12.50", ()),
    ],
)
def test_a_code_is_a_link_if_a_phone_would_open_it(code, links):
    assert with_files(saved(qr_image(code))).attached.qr_links == links


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"%PDF-1.4 and no more", "application/pdf: Failed to load"),
        (lambda: ENDLESS, "application/pdf: it takes too much time or memory"),
        (lambda: pdf(drawing=b"0 0 m 1 1 l S " * 4_000_000), "application/pdf: it takes too much"),
        (lambda: pdf() + bytes(11_000_000), "larger than 10 MiB"),
        (lambda: pdf(pages=21), "only its first 20 pages"),
        (lambda: saved(CODE)[:100], "image/png: "),
        (lambda: saved(Image.new("1", (5000, 5000))), "image/png: it has over 16,000,000 pixels"),
    ],
)
def test_a_file_that_is_damaged_or_past_a_limit_costs_only_itself(monkeypatch, make, cause):
    if (file := make()) is ENDLESS:
        monkeypatch.setattr("ubefilter.message.attachments.FILE_SECONDS", 0.01)
    message = with_files(file, saved(CODE))
    assert message.links == [LINK]
    assert cause in message.budget.left_out[Stage.FORMATS]


def test_what_stands_before_a_files_signature_does_not_keep_it_unread():
    padded = file_part(pdf("Pay")).replace("\n\n", "\n" * 3000)
    assert parse(multipart(padded)).attached.text == "Pay"
    assert parse(multipart(file_part(b"GIF89a" + pdf("Pay"), "a.PDF"))).attached.text == "Pay"


def test_only_so_many_files_are_read():
    message = with_files(*[saved(Image.new("1", (1, 1)))] * MAX_FILES, saved(CODE))
    assert (message.links, list(message.budget.left_out)) == ([], [Stage.FORMATS])


def test_no_file_is_read_when_the_stage_is_barred():
    raw = multipart(file_part(saved(CODE))).encode()
    assert Message(raw, budget=Budget({Stage.FORMATS: "it crashed"})).links == []


def test_threads_may_read_pdfs_at_once():
    texts = [f"Invoice {number}" for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda text: with_files(pdf(text)).attached.text, texts)) == texts


def test_mail_without_a_pdf_or_an_image_loads_no_library_for_them():
    program = (
        "import sys; from ubefilter.message.mime import Message;"
        "Message(sys.stdin.buffer.read()).links;"
        "print({'PIL', 'pypdfium2', 'zxingcpp', 'puremagic'} & set(sys.modules))"
    )
    raw = multipart("Content-Type: text/html\n\n<img src=a.png>", file_part(zipped()))
    assert (
        subprocess.check_output([sys.executable, "-c", program], input=raw, text=True) == "set()\n"
    )


@pytest.mark.parametrize(
    ("data", "name", "real_type"),
    [
        (pdf(), "a.jpg", "application/pdf"),
        (saved(CODE), "a.pdf", "image/png"),
        (b"MZ\x90\0" + bytes(100), "a.pdf", "application/vnd.microsoft.portable-executable"),
        (zipped(), "a.zip", "application/zip"),
        (bytes(32769) + b"CD001" + bytes(100), "a.pdf", "application/x-iso"),
        (b"nothing known", "a.pdf", ""),
        (b"", "a.pdf", ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_files_real_type_goes_by_its_content(data, name, real_type):
    (file,) = parse(multipart(file_part(data, name, "application/pdf"))).attachments
    assert file.real_type == real_type


def test_every_name_of_a_file_is_decoded():
    raw = multipart(
        "Content-Type: text/html; name=a.html\n\nb",
        "Content-Type: message/rfc822; name*=utf-8''%C3%A4.eml\n\n\nb",
        'Content-Type: a/b; name="=?utf-8?q?=C3=B6.exe?="\nContent-Disposition: ;filename=c\n\n',
    )
    assert parse(raw).file_names == ["a.html", "ä.eml", "c", "ö.exe"]


@pytest.mark.parametrize("media_type", ["application/octet-stream", "image/png"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", b"<p>Cheap <b>pills</b>"),
        ("A.SHTML. ", b"<p>Cheap <b>pills</b>"),
        ("a.eml", b"Subject: a\r\nContent-Type: text/html\r\n\r\n<p>Cheap pills"),
        ("a.mht", multipart("\nCheap pills", kind="related; boundary=cut").encode()),
        ("a.txt", b"Cheap pills"),
        ("a.ics", b"BEGIN:VEVENT\nSUMMARY:Cheap pills\n"),
    ],
)
def test_a_text_file_is_read_by_its_name_whatever_its_type(name, content, media_type):
    assert shown(multipart(file_part(content, name, media_type))) == "Cheap pills"


@pytest.mark.parametrize("name", ["a.bin", "html", "a.html.zip"])
def test_other_files_are_not_read_as_text(name):
    assert everything(multipart(file_part(b"Cheap pills", name))) == ""
