import pytest

from tests.support.packages import CHECKOUT


@pytest.mark.parametrize("page", ["deployment.md", "milter.md"])
@pytest.mark.parametrize("snippet", ["postfix/main.cf", "sendmail/ubefilter.mc"])
def test_the_manual_quotes_the_lines_that_are_tested(deploy, snippet, page):
    line = (deploy / snippet).read_text().splitlines()[-1]
    assert line in (CHECKOUT / "docs" / page).read_text()
