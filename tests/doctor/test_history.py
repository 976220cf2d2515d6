from contextlib import closing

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
