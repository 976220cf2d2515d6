"""The history: whether its database answers, and whether verdicts were lost."""

from collections.abc import Iterator
from contextlib import closing

from ubefilter.config.site import Config
from ubefilter.doctor.finding import Check, Finding
from ubefilter.history.database import Database, has_database
from ubefilter.history.faults import Unavailable
from ubefilter.history.losses import DAYS, lost_rows
from ubefilter.history.preferences import Preferences
from ubefilter.history.scope import SITE

HISTORY = Check("history")
DIGEST = Check("digest")
PATIENCE_SECONDS = 5


def check_history(config: Config) -> Iterator[Finding]:
    if not config.history.days:
        yield HISTORY.skipped("nothing is recorded, since history.days is 0.")
        return
    try:
        with closing(Database(config, PATIENCE_SECONDS)) as database:
            lost = lost_rows(database)
            has_digests = has_database(config) and Preferences(database, SITE).digest_users()
    except Unavailable as error:
        yield HISTORY.failed(
            str(error), "Mail goes on, unrecorded. Fix the database, or history.url."
        )
        return
    if has_digests and not config.console.url:
        yield DIGEST.warning(
            "users get digests, but the links in them work only on this machine.",
            "Set url under [console] to the address at which users reach the console.",
        )
    if lost:
        yield HISTORY.warning(
            f"the history lost {lost:,} of its rows in the last {DAYS} days. No mail was lost.",
            "The daemon's log says why, in the lines that start with `history:`.",
        )
    elif has_database(config):
        yield HISTORY.ok(f"{database.name} answers, and no rows were lost in {DAYS} days.")
    else:
        yield HISTORY.ok("no verdict has been recorded yet.")
