import pytest

from ubefilter.config.proxy import ProxySettings
from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.servers.proxy.plan import Plan


def plan(forward="smtp://127.0.0.1:10026", **keys):
    """Opens no socket."""
    return Plan(Config(proxy=ProxySettings(forward=forward, **keys)))


@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1", "mx.example.org", "0"])
def test_listening_publicly_requires_recipient_domains(host):
    with pytest.raises(UbefilterError, match="open relay"):
        plan(listen=f"inet:{host}:25")
    plan(listen=f"inet:{host}:25", domains=("example.org",))


@pytest.mark.parametrize(
    ("forward", "encrypted"),
    [
        ("smtp://mail.example.org:25", True),
        ("lmtp://192.0.2.1:24", True),
        ("SMTP://localhost:25/", False),
        ("smtp://[::1]:25", False),
        ("lmtp+unix:///run/dovecot/lmtp", False),
    ],
)
def test_mail_that_leaves_the_machine_is_encrypted_unless_told_otherwise(forward, encrypted):
    assert (plan(forward).forward_tls is not None) == encrypted
    assert plan(forward, forward_tls=False).forward_tls is None
