"""The site's mail as retraining sees it: remembered, brought up to date, and chosen from."""

import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ubefilter.config.site import Config
from ubefilter.features.formats import NEWEST
from ubefilter.features.schema import Schema
from ubefilter.features.settings import FeatureSettings
from ubefilter.features.vector import Vector
from ubefilter.mailboxes import selection
from ubefilter.mailboxes.labelled import LabelledMessage
from ubefilter.mailboxes.named import LabelledPaths
from ubefilter.mailboxes.roles import folder_names
from ubefilter.mailboxes.tally import Tally
from ubefilter.progress import progress
from ubefilter.retraining.daemon_tables import publish_tables, received_facts, sent_keys
from ubefilter.retraining.voices import mark_personal
from ubefilter.senders.kinds import Standing
from ubefilter.state.keyed_tables import SECRET_BYTES, SECRET_NAME, Secret, site_secret
from ubefilter.state.people import People
from ubefilter.state.seal import is_digest
from ubefilter.state.sealed_ids import deliveries
from ubefilter.state.store import contents, records, retention
from ubefilter.state.store.addresses import read_people
from ubefilter.state.store.database import Database
from ubefilter.state.store.drop import DROP_FOLDER, WAKE, waiting
from ubefilter.state.store.intake import Intake
from ubefilter.state.store.labelling import MARK, RETRACTED
from ubefilter.state.store.reading import Reader
from ubefilter.state.store.records import ALL, LABELLED, Origin, Record
from ubefilter.state.store.scan import Scan
from ubefilter.state.store.store import open_store, take_in_drops
from ubefilter.state.store.summary import copies_read, summary_lines

if TYPE_CHECKING:
    from ubefilter.trainer.corpus import Row

MAX_BATCHES_WITHOUT_WORKERS = 3
"""Starting the workers takes about as long."""

T = TypeVar("T")


@contextmanager
def open_mail(config: Config, dry_run: bool = False) -> Iterator["RememberedMail"]:
    """With `dry_run`, nothing in the state directory changes."""
    with open_store(config, dry_run) as database:
        yield RememberedMail(config, database, dry_run)


class RememberedMail:
    def __init__(self, config: Config, database: Database, dry_run: bool) -> None:
        self._config = config
        self._database = database
        self.dry_run = dry_run
        self._paths = LabelledPaths((), ())
        self._tally = Tally()
        self._known_people: People | None = None
        self._notes: list[str] = []
        self.is_sample = False
        """Whether the last choice left mail out by number, and so hides the spam rate."""
        self.redacted: Callable[[bytes], bytes] = bytes
        """What is done to a message before it is parsed."""

    def refresh(self, full: bool = False, limit: int | None = None) -> None:
        """Take in corrections, read at most `limit` new messages, and publish the daemons' tables.

        A full refresh trusts no folder's times, and so can tell all that was skipped.
        """
        if not self.dry_run:
            with suppress(OSError):
                (self._config.state_dir / DROP_FOLDER / WAKE).unlink()
        take_in_drops(self._database, self._config, self.dry_run)
        self._known_people = None
        secret = self._secret()
        try:
            if limit != 0:
                self._scan(secret, full, math.inf if limit is None else limit)
        finally:
            # A mailbox that cannot be read must not hold up anyone's corrections.
            if not self.dry_run:
                publish_tables(self._database, self._config)

    def read_once(self, with_corrections: bool) -> None:
        """For a store that is thrown away, and so needs neither sent mail nor a copy of spam."""
        if with_corrections:
            take_in_drops(self._database, self._config, dry_run=True)
        self._scan(Secret(os.urandom(SECRET_BYTES)), full=True, most=math.inf, keeps=False)

    def _scan(self, secret: Secret, full: bool, most: float, keeps: bool = True) -> None:
        config, database = self._config, self._database
        settings, limits, names = config.training, config.corrections, folder_names(config)
        self._paths = LabelledPaths(
            settings.ham, settings.spam, names, settings.exclude, await_junk=True
        )
        keeps_spam = keeps and bool(limits.spam_keep_days and limits.spam_megabytes)
        reader = Reader(
            names,
            partial(received_facts, secret),
            partial(sent_keys, secret),
            partial(deliveries, secret),
            keeps_spam,
            partial(is_digest, config.state_dir),
        )
        with progress("Reading new mail", "messages") as report:
            intake = Intake(database, reader, self._run, limits, report, most)
            scan = Scan(database, self._paths, intake, full, reads_sent=keeps)
            scan.update()
        self._tally = scan.tally
        if full:
            retention.expire_notes(database, limits)
            retention.expire_vectors(database, 2 * (settings.max_ham + settings.max_spam))

    def mark(self) -> int:
        """It grows whenever a message's label or origin changes."""
        return self._database.get(MARK)

    def has_news(self, mark: int) -> bool:
        """Whether labels have changed since `mark`, or corrections wait to be taken in."""
        folder = self._config.state_dir / DROP_FOLDER
        return not self.dry_run and (self.mark() != mark or bool(waiting(folder)))

    def retracted_since(self, mark: int) -> bool:
        """Whether a correction was forgotten or a user was erased."""
        return self._database.get(RETRACTED) > mark

    def doubt(self, mark: int | None) -> None:
        """Spam that was labelled after `mark` is not kept once it is deleted. None ends that."""
        first = 0 if mark is None else mark + 1
        if self._database.get(retention.DOUBTED_FROM) != first:
            self._database.put(retention.DOUBTED_FROM, first)

    def corrections(self, limit: int) -> list[Record]:
        """What people corrected or moved, the latest first."""
        return self._checked(records.latest_corrections(self._database, limit))

    def newest(self, is_spam: bool, limit: int, origins: Collection[Origin] = ALL) -> list[Record]:
        """The latest arrival first."""
        return self._checked(records.newest(self._database, is_spam, origins, limit))

    def resembling(self, examples: Sequence[Record], limit: int) -> list[Record]:
        """Other mail of either class: from their senders, then the nearest in text.

        Texts are compared among the mail that has been parsed, so ask for their vectors first.
        """
        database, senders = self._database, dict.fromkeys(each.sender for each in examples)
        share = max(limit // (4 * len(senders) or 1), 1)
        found = [
            record
            for sender in senders
            for is_spam in (False, True)
            for record in records.from_sender(database, sender, is_spam, share + 1)
        ]
        own = {each.identity for each in examples}
        query = "SELECT sketch FROM vectors WHERE identity = ? LIMIT 1"
        sketches = [each for key in own for each in database.column(bytes, query, key)]
        found += records.records_of(
            database, contents.nearest(database, sketches, limit + len(own))
        )
        others = {each.identity: each for each in found if each.identity not in own}
        return self._checked(list(others.values()))[:limit]

    def counts(self) -> Counter[tuple[bool, Origin]]:
        """By whether it is spam, and why."""
        return records.counts(self._database)

    def spam_rate(self) -> float | None:
        """Of all remembered mail in the period that holds both classes."""
        earliest = self._earliest()
        rows = self._database.rows(
            tuple[float | None, bool],
            "SELECT arrived, is_spam FROM messages WHERE is_spam IS NOT NULL"
            " AND coalesce(arrived >= ?, 1)",
            earliest,
        )
        return selection.spam_rate([row[0] for row in rows], [row[1] for row in rows])

    def copies(self) -> Counter[bool]:
        """How many messages were read as ham and as spam, duplicates and all."""
        return copies_read(self._database)

    def every_record(self, origins: Collection[Origin] = LABELLED) -> list[Record]:
        return records.every_record(self._database, origins)

    def choose(self, origins: Collection[Origin] = LABELLED) -> list[Record]:
        """The mail for a full run: the ham and then the spam, each in the order of arrival."""
        offered = records.every_record(self._database, origins)
        chosen = selection.select(offered, self._config.training, self._newest_arrival())
        self._notes, self.is_sample = chosen.notes, chosen.is_sample
        marked = mark_personal(self._database, self._people, chosen.chosen)
        return sorted(marked, key=lambda each: (each.is_spam, records.by_arrival(each)))

    def vectors(
        self, wanted: Sequence[Record], features: FeatureSettings, schema: Schema = NEWEST
    ) -> Iterator[tuple[Record, Vector]]:
        """In their order, but without good mail that was deleted before it could be parsed."""
        return ((record, vector) for record, _, vector in self._parsed(wanted, features, schema))

    def rows(
        self,
        wanted: Sequence[Record],
        features: FeatureSettings,
        weight: Callable[[Record], float] = lambda _: 1.0,
    ) -> Iterator["Row"]:
        """The same in the newest schema, for `build_corpus`."""
        from ubefilter.trainer.corpus import Entry, Row

        for record, subject, vector in self._parsed(wanted, features, NEWEST):
            is_corrected = record.origin is Origin.CORRECTION
            entry = Entry(
                self.source(record),
                subject,
                record.identity,
                record.arrived,
                is_corrected,
                self._domain(record),
                Standing(records.standing_of(self._database, record) or Standing.UNKNOWN),
            )
            yield Row(entry, record.is_spam, vector, weight(record))

    def messages(self, wanted: Sequence[Record]) -> Iterator[LabelledMessage]:
        by_identity = {each.identity: each for each in wanted}
        for identity, raw in contents.texts(self._database, by_identity):
            record = by_identity[identity]
            is_corrected = record.origin is Origin.CORRECTION
            yield LabelledMessage(
                self.source(record),
                raw,
                record.is_spam,
                identity,
                is_corrected,
                record.arrived,
                self._domain(record),
            )

    def source(self, record: Record) -> str:
        return contents.source_of(self._database, record.identity)

    def summary(self) -> list[str]:
        """What the folders hold, what was skipped, and what the last choice left out."""
        return summary_lines(self._database, self._paths, self._tally) + self._notes

    def _parsed(
        self, wanted: Sequence[Record], features: FeatureSettings, schema: Schema
    ) -> Iterator[tuple[Record, str, Vector]]:
        by_identity = {each.identity: each for each in wanted}
        limits = self._config.limits
        cache = contents.VectorCache(self._database, features, limits, schema, self.redacted)
        for identity, subject, vector in cache.read(list(by_identity), self._run):
            yield by_identity[identity], subject, vector

    def _checked(self, found: list[Record]) -> list[Record]:
        earliest = self._earliest()
        found = [e for e in found if e.is_deliberate or selection.is_since(e.arrived, earliest)]
        return mark_personal(self._database, self._people, found)

    @property
    def _people(self) -> People:
        if self._known_people is None:
            delimiters = self._config.policy.recipient_delimiter
            self._known_people = read_people(self._database, delimiters)
        return self._known_people

    def _domain(self, record: Record) -> str:
        """Mail that several users hold has none."""
        return min(self._people.domains(record.owner), default="") if record.owner else ""

    def _earliest(self) -> float | None:
        settings = self._config.training
        return None if settings.since is None else settings.earliest(self._newest_arrival())

    def _newest_arrival(self) -> float:
        return selection.newest_arrival(records.latest_arrivals(self._database))

    def _secret(self) -> Secret:
        state_dir = self._config.state_dir
        if self.dry_run and not (state_dir / SECRET_NAME).exists():
            return Secret(os.urandom(SECRET_BYTES))
        secret = site_secret(state_dir)
        retention.require_secret(self._database, secret.fingerprint)
        return secret

    def _run(self, function: Callable[..., T], arguments: list[tuple[Any, ...]]) -> Iterable[T]:
        jobs = self._config.training.jobs
        if jobs == 1 or len(arguments) <= MAX_BATCHES_WITHOUT_WORKERS:
            return (function(*each) for each in arguments)
        from ubefilter.trainer.workers import Workers

        return Workers(jobs).run(function, arguments)
