"""The demo's console, in a real browser."""

import re
import subprocess
import sys
from itertools import takewhile

import pytest
from playwright.sync_api import expect

from harness.browser import chromium

PAGES = ("", "history", "strictness", "senders", "digest", "models", "changes")


@pytest.fixture
def links():
    command = [sys.executable, "-m", "ubefilter", "demo", "--console"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            yield re.findall(
                r"http\S+", "".join(takewhile(lambda x: "Ctrl-C" not in x, demo.stdout))
            )
        finally:
            demo.terminate()


def test_the_pages_work_by_keyboard_fit_a_phone_and_break_no_rule_of_the_policy(links):
    admin, _, user = links
    root, complaints, asked = admin.partition("sign-in")[0], [], []
    expect.set_options(timeout=30_000)
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 360, "height": 740})
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(admin)
        for path in PAGES:
            page.goto(root + path)
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path

        page.goto(root + "history")
        page.keyboard.press("/")
        page.keyboard.type("mail-quota.example\n")
        expect(page.locator(".messages li")).to_have_count(6)
        page.locator(".messages a").first.press("Enter")
        page.get_by_role("button", name="Spam", exact=True).press("Enter")
        expect(page.locator("#copies")).to_contain_text("In Junk")

        page.goto(user)
        with page.expect_response(lambda response: response.request.method == "HEAD"):
            page.keyboard.press("Tab")
        assert "has been used" in browser.new_context().request.get(user).text()
        page.get_by_role("link", name="Strictness").press("Enter")
        page.get_by_role("slider").press("End")
        expect(page.locator("#outlook")).to_contain_text("at this setting")
        page.get_by_role("button", name="Save this setting").press("Enter")
        expect(page.get_by_role("status")).to_contain_text("Saved")
    assert complaints == []
    assert all(url.startswith(root) for url in asked)
