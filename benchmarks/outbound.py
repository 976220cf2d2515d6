"""The corpora as outgoing mail: who is stopped, and how much a hijacked login gets out.

Each message is scored once, as a daemon would, and then counted by the daemons' own code. All of
it is sent in the same second, to strangers, which is the hardest case for good mail.
Spam goes under the login's own name and header, as a hijacker would send it.
"""

import argparse
import math
import random
import re
import sqlite3
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from email.utils import getaddresses
from functools import cache
from itertools import count as numbers
from pathlib import Path

from benchmarks.tables import table
from harness.corpora import SITES
from harness.sites import published_site, without_postmark
from ubefilter.config.outbound import OutboundSettings
from ubefilter.config.site import Config
from ubefilter.message.headers import field_values, header_end
from ubefilter.message.mail import Envelope
from ubefilter.model.file import load_model
from ubefilter.model.locate import starter_path
from ubefilter.model.model import REQUIRED
from ubefilter.outbound.counting import DAY, Admission, Sending, count
from ubefilter.outbound.database import connect
from ubefilter.outbound.limits import Allowances
from ubefilter.policy.judge import Judge

NOW = 1_800_000_000.0
TARGET = 50
HIJACKS = 50
CLUB = 150
COLLEAGUES = 40
HOME, AWAY = "192.0.2.1", "198.51.100.1"
OWN_HEADER = (
    b"From: Anna Berg <anna@example.org>\nTo: kim@example.net\n"
    b"Date: Tue, 03 Mar 2026 10:00:00 +0000\nMessage-ID: <m1@example.org>\n"
)


class Trial:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._numbers = database, numbers()
        self._allowance = Allowances(OutboundSettings()).of("")
        self._reached_by_copies = cache(
            lambda score, at_once, client: self.reached([score] * 2000, at_once, client)
        )

    def send(
        self, login: str, score: float, to: Iterable[str], client: str = HOME, time: float = NOW
    ) -> bool:
        sending = Sending(login, set(to), score, time, client)
        return count(self._database, sending, self._allowance) is Admission.SENT

    def name(self) -> str:
        return str(next(self._numbers))

    def reached(self, scores: Iterable[float], at_once: int, client: str = HOME) -> int:
        """By a login that was last used at home, and writes to strangers until it is stopped."""
        login, reached = self.name(), 0
        self.send(login, 0.0, ["friend"], time=NOW - 7 * DAY)
        for score in scores:
            if not self.send(login, score, [self.name() for _ in range(at_once)], client):
                break
            reached += at_once
        return reached

    def copies_reach(self, least: int, scores: Sequence[float], at_once: int, client: str) -> float:
        """The share of messages that reach so many, if each is sent again and again."""
        # Every threshold is a multiple of half a point, so the rounding changes no result.
        rounded = (math.floor(2 * min(max(score, -10), 10)) / 2 for score in scores)
        reached = [self._reached_by_copies(score, at_once, client) for score in rounded]
        return sum(each >= least for each in reached) / len(reached)


def _addresses(raw: bytes, fields: bytes) -> list[str]:
    return [each.lower() for _, each in getaddresses(field_values(raw, fields)) if each]


def _from_the_login(raw: bytes) -> bytes:
    end = header_end(raw)
    kept = re.findall(
        rb"(?im)^(?:subject|content-[\w-]+|mime-version):.*\n(?:[ \t].*\n)*", raw[:end]
    )
    return b"".join([OWN_HEADER, *kept, raw[end:]])


def _good_mail(trial: Trial, messages: Sequence[bytes], scores: Sequence[float]) -> list[str]:
    """Mail that names no author or recipient is shared among 20 logins, and goes to colleagues."""
    site, logins, stopped, is_one_stopped = trial.name(), set(), set(), False
    for number, (raw, score) in enumerate(zip(messages, scores, strict=True)):
        colleague = [f"colleague {number % COLLEAGUES}"]
        logins.add(login := f"{site} {next(iter(_addresses(raw, b'from')), number % 20)}")
        if not trial.send(login, score, _addresses(raw, b"to|cc") or colleague):
            stopped.add(login)
        is_one_stopped |= not trial.send(site, score, colleague)
    ways = [(at_once, client) for client in (HOME, AWAY) for at_once in (CLUB, 1)]
    return [
        f"{len(stopped)} of {len(logins):,}",
        "stopped" if is_one_stopped else "not stopped",
        *(f"{1 - trial.copies_reach(CLUB, scores, *way):.1%}" for way in ways),
    ]


def _spam(trial: Trial, scores: Sequence[float]) -> list[str]:
    rng = random.Random(1)
    cells = [f"{sum(score >= REQUIRED for score in scores) / len(scores):.0%}"]
    for at_once in (1, 10):
        reached = [trial.reached(rng.choices(scores, k=2000), at_once) for _ in range(HIJACKS)]
        cells.append(f"{sum(each > TARGET for each in reached)}; at most {max(reached)}")
    cells += (f"{trial.copies_reach(TARGET + 1, scores, 1, at):.1%}" for at in (HOME, AWAY))
    user = trial.name()
    is_passed = all(trial.send(user, score, ["helpdesk"]) for score in sorted(scores)[-10:])
    return [*cells, "pass" if is_passed else "stopped"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.outbound", description=__doc__)
    parser.add_argument("--sites", nargs="+", choices=SITES, default=SITES, metavar="SITE")
    parser.add_argument("--model", type=Path, help="default: the starter")
    parser.add_argument("--dev", action="store_true", help="read training mail, not test mail")
    args = parser.parse_args()
    good_rows, spam_rows = [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(connect(Path(folder, "outbound/logins.sqlite"))) as database,
    ):
        judge = Judge(load_model(args.model or starter_path()), Config(state_dir=Path(folder)))
        database.execute("BEGIN")
        trial, envelope = Trial(database), Envelope(login="user")
        for site in map(published_site, args.sites):
            split = site.train if args.dev else site.test
            ham, spam = (
                [without_postmark(path.read_bytes()) for path in paths]
                for paths in (split.ham, split.spam)
            )
            of_ham, of_spam = (
                [judge.judge(raw, envelope).score or 0.0 for raw in mail]
                for mail in (ham, map(_from_the_login, spam))
            )
            good_rows.append([site.name, *_good_mail(trial, ham, of_ham)])
            spam_rows.append([site.name, *_spam(trial, of_spam)])
    columns = ["Site", "Authors stopped", f"One login sends it all to {COLLEAGUES} colleagues"]
    columns += [f"Letters to a club of {CLUB} stopped", "As a copy for each"]
    columns += ["Letters, from a new network", "Copies, from a new network"]
    table("Good mail", columns, good_rows)
    columns = ["Site", "Scored as spam", f"Varied spam: of {HIJACKS} hijacks, past {TARGET}"]
    columns += ["The same, 10 at once", f"One spam repeated: past {TARGET}", "From a new network"]
    columns += ["10 to the helpdesk"]
    table("A hijacked login", columns, spam_rows)


if __name__ == "__main__":
    main()
