import pytest

from tests.message.test_mime import everything, parse, shown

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
