from pathlib import Path

import pytest
from publicsuffixlist import PSLFILE, PublicSuffixList

from ubefilter.message.domains import registered_domain


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("mail.web.de", "web.de"),
        ("A.B.Example.co.uk.", "example.co.uk"),
        ("a.example.github.io", "example.github.io"),
        ("a." * 100 + "example.org", "example.org"),
        ("a.xn--.xn--\ud800.test", "xn--\ud800.test"),
        ("192.0.2.1", "192.0.2.1"),
        ("co.uk", "co.uk"),
        ("localhost", "localhost"),
        ("", ""),
    ],
    ids=ascii,
)
def test_a_host_gives_the_domain_that_was_registered(host, domain):
    assert registered_domain(host) == domain


@pytest.mark.parametrize("private", [True, False])
def test_every_rule_of_the_list_is_read_as_its_library_reads_it(private):
    library = PublicSuffixList(only_icann=not private)
    for line in Path(PSLFILE).read_text("utf-8").splitlines():
        if line and not line.startswith("//"):
            host = "a.b." + line.lstrip("!").replace("*", "c")
            for form in {host, host.encode("idna").decode()}:
                assert registered_domain(form, private=private) == library.privatesuffix(form)
