"""What the history costs the milter, and how quickly a large one is searched. Prints Markdown."""

import argparse
import sqlite3
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import msgspec

from benchmarks.daemon_speed import Contender, in_turns
from benchmarks.milter_load import MilterLoad
from benchmarks.tables import progress, ratio, table
from harness.milter import running_milter
from harness.postgresql import PostgreSQL
from harness.processes import memory_mib, tree
from harness.sites import published_site
from ubefilter.config.site import Config
from ubefilter.history.database import Database
from ubefilter.history.messages import History, Search
from ubefilter.history.recorder import FLUSH_SECONDS
from ubefilter.history.rows import Row
from ubefilter.history.scope import SITE, Scope

# 29 days of mail to 5,000 users in 20 domains, from 200,000 senders, a fifth at one large provider.
_FILL = """
PRAGMA journal_mode = off;
CREATE TEMP VIEW mail AS
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {rows})
SELECT n, printf('%011x%013x', {start} + n * {span} / {rows}, n) AS id,
    'user' || (n * 7919 % 5000) AS user, 'site' || (n * 7919 % 20) || '.example' AS site,
    'from' || (n * 104729 % 200000) AS author,
    iif(n % 5, 'd' || (n * 104729 % 50000), 'large') || '.example' AS domain FROM numbers;
INSERT INTO messages SELECT id, ({start} + n * {span} / {rows}) / 1000, iif(n % 3, 'accept', 'tag'),
    'content', 'subject ' || n, zeroblob(64), '{{"id":"' || id || '{rest}' FROM mail;
INSERT INTO addresses SELECT id, iif(side, 't', 'f'),
    iif(side, user || '@' || site, author || '@' || domain),
    iif(side, user || '@' || site, author || '@' || domain), iif(side, site, domain)
    FROM mail CROSS JOIN (SELECT 0 AS side UNION ALL SELECT 1);
"""
_USER, _AUTHOR = "user2919@site19.example", "from104729@d4729.example"
_SEARCHES = {
    "To an address": (SITE, Search(recipient=_USER)),
    "From an address": (SITE, Search(sender=_AUTHOR)),
    "From an unknown address": (SITE, Search(sender="nobody@d1.example")),
    "Both addresses": (SITE, Search(_AUTHOR, _USER)),
    "To a domain": (SITE, Search(recipient="site19.example")),
    "From a large provider": (SITE, Search(sender="large.example")),
    "A user's own mail": (Scope("", user=_USER, aliases=("user1@site1.example",)), Search()),
    "A domain's admin, from an address": (Scope("", "site19.example"), Search(sender=_AUTHOR)),
    "An unknown subject": (SITE, Search(subject="no such words")),
}


def search(folder: Path, rows: int) -> None:
    database = Database(Config(state_dir=folder))
    database.number("format")
    database.close()
    progress(f"Filling the table with {rows:,} rows")
    _fill(database.name, rows)
    results = []
    for name, (scope, wanted) in _SEARCHES.items():
        with closing(database):
            start, cpu = time.perf_counter(), time.process_time()
            found = History(database, scope).page(wanted)
            times = (time.perf_counter() - start, time.process_time() - cpu)
        results.append((name, len(found), *(f"{1000 * each:.0f}" for each in times)))
    size = Path(database.name).stat().st_size / 2**30
    title = f"The first page from {rows:,} rows ({size:.1f} GiB), on a new connection"
    table(title, ("Search", "Rows", "ms", "CPU ms"), results)


def _fill(path: str, rows: int) -> None:
    text = "x" * 40
    typical = Row("", "accept", "content", 1.0, text, text, text, (), text, text, model=text)
    rest = msgspec.json.encode(typical).decode().removeprefix('{"id":"')
    span = 29 * 86_400_000
    with closing(sqlite3.connect(path)) as connection:
        query = "SELECT name, sql FROM sqlite_schema WHERE name LIKE 'by%'"
        indexes = dict(connection.execute(query).fetchall())
        # Building them afterwards is several times as quick.
        connection.executescript("".join(f"DROP INDEX {name};" for name in indexes))
        start = int(time.time() * 1000) - span
        connection.executescript(_FILL.format(rows=rows, start=start, span=span, rest=rest))
        connection.executescript(";".join(indexes.values()))


def cpu(site: str, model: Path | None, rounds: int) -> None:
    messages = [path.read_bytes() for path in published_site(site).train.paths]
    messages = (messages * 1000)[:: max(len(messages) // 1000, 1)][:1000]
    with ExitStack() as stack:
        url = stack.enter_context(PostgreSQL()).new_database()
        settings = {"Off": "days = 0", "SQLite": "", "PostgreSQL": f'url = "{url}"'}
        milters = []
        for name, text in settings.items():
            daemon = stack.enter_context(running_milter(model, config=f"[history]\n{text}"))
            deliver = MilterLoad(str(daemon.address.path)).deliver
            milters.append(Contender(name, deliver, (daemon.pid,)))
            milters[-1].warm_up(messages[:200])
        time.sleep(4 * FLUSH_SECONDS)
        for number in range(rounds):
            progress(f"Round {number + 1} of {rounds}")
            spent = in_turns(milters, Contender.one_at_a_time, messages)
            for each, ms in zip(milters, spent, strict=True):
                each.cpu_ms.append(ms)
        rows = [
            (
                each.name,
                f"{median(each.cpu_ms):.2f}",
                ratio(median(each.cpu_ms), median(milters[0].cpu_ms)),
                f"{memory_mib(tree(*each.roots))[1]:.0f}",
            )
            for each in milters
        ]
    table(f"The milter on {site}", ("History", "CPU ms", "Ratio", "PSS MiB"), rows)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.history", description=__doc__)
    parser.add_argument("part", choices=("search", "cpu"))
    parser.add_argument("--rows", type=int, default=5_000_000, help="to search (%(default)s)")
    parser.add_argument("--site", default="spamassassin", help="whose mail to send (%(default)s)")
    parser.add_argument("--model", type=Path, help="default: the starter")
    parser.add_argument("--rounds", type=int, default=5, help="of 1,000 messages (%(default)s)")
    args = parser.parse_args()
    if min(args.rows, args.rounds) < 1:
        sys.exit("error: --rows and --rounds must be at least 1.")
    if args.part == "cpu":
        return cpu(args.site, args.model, args.rounds)
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        return search(Path(folder), args.rows)


if __name__ == "__main__":
    main()
