"""Model-written messages that once took minutes or gigabytes."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from tests.features.test_content import html, multipart, read
from ubefilter.features.text import unmask
from ubefilter.mailboxes.arrival import arrival
from ubefilter.mailboxes.identity import identity
from ubefilter.mailboxes.storage import StoredMessage
from ubefilter.message import styles
from ubefilter.message.html_limits import Allowance, safe_prefix


def attributes(count, first=0):
    return " ".join(f"name{number}" for number in range(first, first + count))


def elements(markup, allowance):
    return LexborHTMLParser(safe_prefix(markup.encode(), allowance)[0]).css("*")


def test_combining_marks_are_sorted_a_few_at_a_time(monkeypatch):
    lengths, normalize = [], unicodedata.normalize

    def measured(form, text):
        lengths.append(len(text))
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", measured)
    assert unmask("a" + "\u0301\u0316" * 2000 + "b" + "\u05ae\u05b0" * 2000).startswith("ab")
    assert max(lengths) < 100


@pytest.mark.parametrize("word", ["각", "が"])
def test_no_letter_is_split_where_a_piece_ends(word):
    for lead in range(130):
        assert unmask("x" * lead + word * 3) == "x" * lead + word * 3


@pytest.mark.parametrize(
    "markup",
    [
        f"<p {attributes(8000)}>",
        f"<!--><p {attributes(8000)}>",
        f"<title><!--</title><p {attributes(8000)}>",
        f'<title><a b="</title><p {attributes(8000)}>">',
        f'<p ="{attributes(8000)}">',
        f'<p a=b="{attributes(8000)}">',
        "".join(f"<body {attributes(20, 20 * number)}>" for number in range(400)),
    ],
    ids=["plain", "comment", "title", "quote", "no-name", "bare-value", "merged"],
)
def test_no_element_gets_thousands_upon_thousands_of_attributes(markup):
    assert max(len(each.attributes) for each in elements(markup, Allowance())) <= 3000
    assert html(f"Cheap pills{markup}").text.startswith("Cheap pills")


TOKENS = ["<p", "<", ">", " ", "=", '"', "'", "a", "/", "<!--", "-->", "<title>", "</title>", "<br"]


@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join))
def test_no_markup_hides_a_crowded_tag(lead):
    allowance = Allowance(unchecked_size=0, odd_attributes=50)
    found = elements(f"{lead} {attributes(100)}\"'>", allowance)
    assert max(len(each.attributes) for each in found) <= 50


def test_parts_share_what_they_may_leave_unchecked():
    allowance, markup = Allowance(), f"<p {attributes(4000)}>".encode()
    assert [safe_prefix(markup, allowance)[1] for _ in range(2)] == [len(markup), 0]


@pytest.mark.parametrize(
    "held", [f'title="{"a" * 200_000}"', attributes(400)], ids=["long", "many"]
)
def test_a_heavy_formatting_element_is_not_copied_into_every_paragraph(held):
    found = elements(f"<p><b {held}>" + "<p>word" * 190, Allowance())
    assert sum(bool(each.attributes) for each in found) == 1


def test_parts_share_the_copies_of_formatting_elements():
    allowance, markup = Allowance(), b"<b>" * 100 + b"<p>word" * 200
    assert [b"<b>" in safe_prefix(markup, allowance)[0] for _ in range(2)] == [True, False]


def test_past_the_allowance_for_style_sheets_all_text_counts_as_visible():
    sheet = f"<style>{'.x{opacity:0}' * 100}</style>"
    assert html(sheet + "<p class=x>minutes" * 10).text == ""
    assert html(sheet + "<p class=x>minutes" * 1000).text.startswith("minutes")


def test_nested_style_sheets_are_read_once():
    sheets = "<svg>" + "<style>" * 50 + ".x{opacity:0}</svg><style>.y{opacity:0}</style>"
    assert html(f"{sheets}<p class=y>minutes<p>Cheap pills").text == "Cheap pills"


def test_the_cache_of_styles_keeps_no_long_style():
    styles._parse.cache_clear()
    for number in range(3):
        styles.parse_style(f"{'a' * styles.MAX_STYLE_CHARS} {number}")
    assert styles._parse.cache_info().currsize == 1


def test_training_reads_a_bounded_part_of_a_header():
    for head in (b"Subject: " + b"*" * 20_000, b"To: a\n" * 10_000 + b"To: "):
        assert identity(head + b"a\n\nbody") == identity(head + b"b\n\nbody")
    late = b"Received: by a; never\n" * 1000 + b"Received: by a; 1 Jan 2026 00:00 +0000\n\n"
    assert arrival(StoredMessage("-", late)) is None


def test_text_files_attached_ahead_of_the_body_do_not_crowd_it_out():
    file = "Content-Disposition: attachment; filename=a.csv\n\n" + "1,2 " * 300_000
    assert (
        read(multipart("mixed", *[file] * 5, "\nCheap pills")).content.text[:13] == "Cheap pills 1"
    )


def test_a_long_run_of_look_alikes_before_a_russian_letter_is_passed_once():
    run = "ı" * 400_000 + "б"
    assert unmask(run) == run
