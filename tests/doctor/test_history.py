from contextlib import closing

import pytest

from harness.cli import json_lines
from harness.daemon import Daemon
from harness.private_server import free_port
from ubefilter.config.site import load_config
from ubefilter.history.database import Database
from ubefilter.history.preferences import Preferences
from ubefilter.history.scope import SITE


def test_digests_whose_links_lead_to_loopback_are_warned_of(site):
    assert site.levels("digest") == []
    with closing(Database(load_config(site.config))) as database:
        Preferences(database, SITE).set_digest("anna@example.org", True)
    assert "url under [console]" in site.problem("digest", "warning")
    site.configure('[console]\nurl = "https://spam.example.org"')
    assert site.levels("digest") == []


@pytest.mark.parametrize("daemon", ["milter", "spamd", "rspamd"])
def test_its_test_spam_stays_out_of_the_history(site, daemon):
    listen = f"inet:127.0.0.1:{free_port()}"
    site.configure(f'[{daemon}]\nlisten = "{listen}"' * (daemon != "milter"), listen)
    state = f'state_dir = "{site.state}"'
    with Daemon(daemon, "--model", site.model, "--listen", listen, config=state) as running:
        assert site.levels(daemon) == ["ok"]
        running.wait_for_log("reason=gtube")
    assert json_lines("history", "--config", site.config) == []
