import pytest

from ubefilter.config.patterns import canonical_domain


@pytest.mark.parametrize(
    ("written", "ascii_form"),
    [
        ("BÜCHER.example.", "xn--bcher-kva.example"),
        ("bu\u0308cher.example", "xn--bcher-kva.example"),
        ("例子。example", "xn--fsqu00a.example"),
        ("faß.example", "xn--fa-hia.example"),
        ("βόλος.example", "xn--nxasmm1c.example"),
    ],
)
def test_an_international_domain_equals_the_form_that_mail_servers_send(written, ascii_form):
    assert canonical_domain(written) == ascii_form


@pytest.mark.parametrize("text", ["ü" * 64, "ü." * 200 + "example"], ids=["label", "whole"])
def test_text_too_long_for_a_domain_is_not_encoded(text):
    assert canonical_domain(text) == text
