import pytest

from harness.costly import COSTLY, WORDS
from tests.message.test_mime import everything, parse, shown
from ubefilter.budget import Stage
from ubefilter.message.pages import MAX_ALT_CHARS

HTML = "Content-Type: text/html\n\n"


@pytest.mark.parametrize(
    "markup",
    [
        '<p style="display:block;display:none">{}</p>',
        '<p style="display:none!important;display:block">{}</p>',
        '<p style="color:hsl(0, 0%, 100%)">{}</p>',
        '<p style="color:#00000000">{}</p>',
        '<p style="color:rgb(0 0 0 / 0%)">{}</p>',
        '<p style="color:red;background:#f00">{}</p>',
        '<p style="position:absolute;clip:rect(0, 0, 0, 0)">{}</p>',
        '<p style="transform:scale(0)">{}</p>',
        '<p style="position:absolute;left:-99em">{}</p>',
        "<style>aside{{display:none}}</style><aside>{}</aside>",
        "<style>.a b>i{{display:none}}</style><div class=a><p><b><i>{}</i></b></div>",
        '<style>[data-a="b"]{{display:none}}</style><p data-a=b>{}</p>',
        "<style>@media screen{{.a{{display:none}}}}</style><p class=a>{}</p>",
        "<style>#a{{display:none}}.b{{display:block}}</style><p id=a class=b>{}</p>",
        "<dialog>{}</dialog>",
        "<details>{}</details>",
    ],
)
def test_hidden_text_is_kept_apart(markup):
    (page,) = parse(f"{HTML}{markup.format('minutes')}<i>Buy now").pages
    assert (page.visible.strip(), page.hidden.strip()) == ("Buy now", "minutes")


@pytest.mark.parametrize(
    "markup",
    [
        '<style>td{background:#123}</style><table><td><p style="color:#fff">',
        '<style>body{background:navy}</style><p style="color:#fff">',
        '<style>div p{font-size:14px}</style><div style="font-size:0"><p>',
        '<div style="font-size:0"><font size=3>',
        '<div style="font-size:0"><table><td>',
        '<p style="color:#fff"><a href="a">',
        '<p style="color:#fff;background:#fff url(sky.png)">',
        '<p style="color:#fff;text-shadow:1px 1px #000">',
        '<p style="color:transparent"><b style="color:#000">',
        '<p style="visibility:hidden"><b style="visibility:visible">',
        '<p style="display:none;display:block">',
        f'<p style="display:none;{" " * 3000}display:block">',
        '<p style="dis play:none">',
        "<p style=\"content:';display:none;'\">",
        '<p style="left:-9999px">',
        '<style>.a{display:block!important}</style><p class=a style="display:none">',
        "<style>.a{display:none}.a{display:block}</style><p class=a>",
        "<style>p:hover,div p,i+p{display:none}@media print{p{display:none}}</style><p>",
        '<div bgcolor="#000"><font color="#000">',
        "<b></b>" * 300 + '<p style="color:#fff"><a href="a">',
        "<b></b>" * 300 + '<div style="font-size:0"><font size=3>',
        "<b></b>" * 300 + '<style>i{font-size:9pt}</style><div style="font-size:0"><i>',
        "<details><summary>",
        "<dialog open>",
        "<frameset>",
        "<!--" + "<" * 9000 + "-->",
        "<b></b>" * 9000,
        "<p " + " ".join(f"a{n}" for n in range(20_000)) + ">",
    ],
    ids=lambda markup: markup[:60],
)
def test_visible_text_is_never_taken_for_hidden_or_lost(markup):
    assert shown(f"{HTML}{markup}Buy n&#111;w") == "Buy now"


@pytest.mark.parametrize(
    "markup",
    ["<noframes>", "<iframe>", "<template>", "<b></b>" * 9000 + "<title><!--</title>"],
    ids=lambda markup: markup[-12:],
)
def test_text_that_some_client_might_show_is_read(markup):
    assert "Buy now" in everything(f"{HTML}<p>minutes{markup}<b>B</b>uy now")


def test_past_the_limits_words_and_links_are_still_told_from_markup():
    rest = '<style>a{}</style>B<i>u</i><!-- a -->y<br>now<a href="https://shop.example/">'
    raw = HTML + "<b></b>" * 9000 + rest
    assert shown(raw) == "Buy now"
    assert [link for page in parse(raw).pages for link in page.links] == ["https://shop.example/"]


@pytest.mark.parametrize(
    "style",
    [
        "color:mintcream",
        "color:FloralWhite",
        "color:teal;background:darkcyan",
        "color:hwb(0 100% 0%)",
        "color:oklch(0.99 0 0)",
        "color:color(srgb 1 1 1)",
        "color:rgb(300, 300, 300)",
        "color:transparent",
    ],
)
def test_a_colour_hides_text_however_it_is_written(style):
    assert shown(f'{HTML}<p style="{style}">minutes<p>Buy now') == "Buy now"


@pytest.mark.parametrize(
    "colour", ["beige", "oklch(1 0.3 100)", "lab(1e999 50 0)", "", "rgb(", "a"]
)
def test_a_colour_that_stands_out_or_is_unknown_hides_nothing(colour):
    assert shown(f'{HTML}<p style="color:{colour}">Buy now') == "Buy now"


@pytest.mark.parametrize("lead", ["", "<b></b>" * 9000], ids=["tree", "past-the-limits"])
@pytest.mark.parametrize(
    "image",
    ['<img src=a alt="Buy n&#111;w">', "<IMG ALT='Buy now'>", '<input src=a alt="Buy now">'],
)
def test_alt_text_is_read(lead, image):
    assert shown(f"{HTML}{lead}{image}") == "Buy now"


def test_alt_text_splits_no_word_and_comes_last():
    assert shown(f'{HTML}<img alt="Logo">Via<img alt="x">gra<img alt="Logo">') == "Viagra Logo x"


def test_beside_a_real_text_alt_text_is_read_but_cannot_pad_it():
    raw = f'{HTML}<img alt="the minutes">{"Cheap pills " * 20}'
    assert "minutes" not in shown(raw)
    assert everything(raw).endswith("the minutes")


def test_only_so_much_alt_text_is_visible_but_none_is_lost():
    raw = HTML + "".join(f'<img alt="minutes {n}">' for n in range(500)) + '<img alt="Buy now">'
    assert MAX_ALT_CHARS - 20 < len(shown(raw)) <= MAX_ALT_CHARS
    assert everything(raw).endswith("Buy now")


@pytest.mark.parametrize("image", ['style="display:none"', "width=1", 'height="0px"'])
def test_the_alt_text_of_an_image_without_room_is_not_visible(image):
    assert shown(f'{HTML}Buy now<img alt="minutes" {image}>') == "Buy now"


def test_alt_text_leaves_the_stored_sketch_as_it_was():
    raw = f"{HTML}<p>{'Cheap pills for everyone. ' * 5}"
    assert parse(f'{raw}<img alt="Our new logo">').sketch == parse(raw).sketch != b""


def test_links_come_with_their_text_and_are_counted_apart_from_images():
    message = parse(
        f'{HTML}<a href=" https://a.example/">Your <b>bank</b>\n</a><a href=b><img src=c></a>'
        "<a href=d hidden>e</a><a name=f>g</a><img src=h>"
    )
    assert message.anchors == [("Your bank", "https://a.example/"), ("", "b")]
    assert message.image_count == 2


@pytest.mark.parametrize("name", ["long class lists", "searches through copies", "copied styles"])
def test_styles_that_would_take_long_are_given_up_and_the_budget_says_so(name):
    message = parse(COSTLY[name](22_000))
    assert WORDS in message.pages[0].visible
    assert message.budget.left_out == {Stage.STYLES: "they are too many to apply"}


def test_a_long_newsletter_with_many_rules_is_within_the_budget():
    sheet = "".join(f".c{n} .d{n}{{display:none}}" for n in range(100))
    rows = f'<tr><td class=c1><a href="{"a" * 150}">Buy</a><i class=d1>minutes</i>' * 40
    message = parse(f"{HTML}<style>{sheet}</style><table>{rows}")
    assert (message.pages[0].visible.split(), message.budget.left_out) == (["Buy"] * 40, {})


def test_a_link_is_known_as_one_past_the_limit_of_tags():
    html = f'<!-- {"<" * 9000} --><img src="https://i.example/"><a HREF="https://a.example/">Go</a>'
    message = parse(HTML + html)
    assert [target for _, target in message.anchors] == ["https://a.example/"]
