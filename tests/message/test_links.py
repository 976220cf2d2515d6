import pytest

from tests.message.test_mime import parse, shown

TARGET = "https://shop.example/a_b?c=1"
QUOTED = "https%3A%2F%2Fshop.example%2Fa_b%3Fc%3D1"


@pytest.mark.parametrize(
    "link",
    [
        f"https://nam02.safelinks.gateway.example/?url={QUOTED}&data=05%7C01&reserved=0",
        f"https://linkprotect.gateway.example/url?a={QUOTED}&c=E,1,abc&typo=1",
        f"https://protect2.gateway.example/v1/url?k=12-34&q=1&u={QUOTED}",
        f"https://secure-web.gateway.example/1aB-c_D/{QUOTED}",
        f"https://urldefense.example/v3/__{TARGET}__;!!Ab-c!dE$",
        "https://urldefense.example/v2/url?u=https-3A__shop.example_a-5Fb-3Fc-3D1&d=Dw&e=",
        f"https://unheard-of.example/?u={QUOTED}",
        f"https://safelinks.example/?url=https%3A%2F%2Furldefense.example%2Fv3%2F__{QUOTED}__%3B&a",
    ],
)
def test_a_rewritten_link_counts_by_its_target(link):
    assert shown(f"\nSee ({link}).") == f"See ({TARGET})."
    (page,) = parse(f'Content-Type: text/html\n\n<a href="{link.replace("&", "&amp;")}">a').pages
    assert (page.links, page.rewritten_links[0]) == ([TARGET], link)


@pytest.mark.parametrize(
    "link", [f"https://news.example/click?id=7&url={QUOTED}", "https://protect.example/about"]
)
def test_a_senders_own_link_stays(link):
    assert shown(f"\n{link}") == link
