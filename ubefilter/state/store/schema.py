"""The store's tables, and the steps from its earlier formats."""

import os
import sqlite3
from pathlib import Path

from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.folders import is_seen
from ubefilter.mailboxes.identity import identity
from ubefilter.mailboxes.owners import owner_of
from ubefilter.mailboxes.storage import read_file
from ubefilter.mailboxes.tally import Tally
from ubefilter.message.forwarded import reported_original
from ubefilter.state.sealed_ids import deliveries
from ubefilter.state.store.addresses import note_deliveries
from ubefilter.state.store.database import Database
from ubefilter.state.store.labelling import decode_facts, update_labels

FORMAT = 3
APPLICATION_ID = int.from_bytes(b"ubec")

# Large values come last in a row, so that reading the other columns does not touch them.
_TABLES = """
    -- What people said. `sequence` is the order of learning, even if the clock is set back.
    CREATE TABLE corrections (
        sequence INTEGER PRIMARY KEY AUTOINCREMENT,
        identity BLOB NOT NULL,
        user TEXT NOT NULL DEFAULT '',
        is_spam INTEGER NOT NULL,
        learned REAL NOT NULL,
        size INTEGER NOT NULL,
        personal_keys BLOB,
        raw BLOB NOT NULL,
        UNIQUE (identity, user)
    );
    CREATE INDEX corrections_by_age ON corrections (learned, size);
    CREATE INDEX corrections_of_users ON corrections (sequence) WHERE user != '';

    -- A directory or an mbox. While `signature` holds, it need not be listed again.
    CREATE TABLE folders (
        id INTEGER PRIMARY KEY,
        path BLOB NOT NULL,
        kind INTEGER NOT NULL,
        pattern BLOB NOT NULL,
        owner TEXT NOT NULL,
        signature TEXT NOT NULL DEFAULT '',
        children BLOB NOT NULL DEFAULT x'',
        UNIQUE (path, kind)
    );

    -- Where a message lies, or lay until `gone`. One that was skipped or sent has no identity.
    -- Kept spam from a folder that is now excluded has one, and is marked as skipped.
    CREATE TABLE copies (
        id INTEGER PRIMARY KEY,
        folder INTEGER NOT NULL,
        name BLOB NOT NULL,
        place BLOB NOT NULL,
        stamp TEXT NOT NULL,
        gone REAL,
        is_moved INTEGER NOT NULL DEFAULT 0,
        identity BLOB,
        skipped TEXT,
        facts BLOB,
        sent_keys BLOB
    );
    CREATE INDEX copies_by_folder ON copies (folder);
    CREATE INDEX copies_by_identity ON copies (identity);
    CREATE INDEX copies_gone ON copies (gone) WHERE gone IS NOT NULL;
    CREATE INDEX copies_sent ON copies (sent_keys) WHERE sent_keys IS NOT NULL;

    -- Each message once, as the two tables above label it. `is_spam` is NULL in a conflict.
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY,
        identity BLOB NOT NULL UNIQUE,
        is_spam INTEGER,
        origin INTEGER NOT NULL,
        arrived REAL,
        owner TEXT NOT NULL,
        sender INTEGER NOT NULL,
        is_reply INTEGER NOT NULL,
        changed INTEGER NOT NULL,
        is_gone INTEGER NOT NULL,
        standing TEXT,
        verified INTEGER
    );
    CREATE INDEX messages_by_arrival ON messages (is_spam, origin, arrived);
    CREATE INDEX messages_by_change ON messages (origin, changed);
    CREATE INDEX messages_by_sender ON messages (sender, is_spam, arrived);

    -- Spam, compressed, for when its folder has been emptied.
    CREATE TABLE texts (
        identity BLOB NOT NULL UNIQUE,
        arrived REAL NOT NULL,
        size INTEGER NOT NULL,
        packed BLOB NOT NULL
    );
    CREATE INDEX texts_by_age ON texts (arrived, size);

    CREATE TABLE vectors (
        id INTEGER PRIMARY KEY,
        identity BLOB NOT NULL,
        schema TEXT NOT NULL,
        sketch BLOB NOT NULL,
        subject TEXT NOT NULL,
        vector BLOB NOT NULL,
        UNIQUE (identity, schema)
    );
    CREATE INDEX vectors_by_sketch ON vectors (id, sketch);

    CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL)
"""
_SINCE_FORMAT_3 = """
    -- Whether it is marked as read, if its folder can tell, and its arrival if we gave a verdict.
    ALTER TABLE copies ADD is_seen INTEGER;
    ALTER TABLE copies ADD judged REAL;

    -- A named path of good mail: whether it has read marks, and since when we filter its mail.
    CREATE TABLE patterns (
        pattern BLOB PRIMARY KEY,
        has_marks INTEGER NOT NULL,
        filtered_since REAL,
        first_read REAL
    );

    -- The addresses whose mail has reached a mailbox, and whether a message's id has proven that.
    CREATE TABLE deliveries (
        mailbox TEXT NOT NULL,
        address TEXT NOT NULL,
        is_proven INTEGER NOT NULL,
        latest REAL NOT NULL,
        PRIMARY KEY (mailbox, address, is_proven)
    );
    CREATE INDEX deliveries_proven ON deliveries (latest) WHERE is_proven;

    CREATE TABLE own_moves (
        identity BLOB NOT NULL,
        user TEXT NOT NULL,
        to_junk INTEGER NOT NULL,
        moved REAL NOT NULL,
        PRIMARY KEY (identity, user)
    );

    CREATE INDEX folders_by_owner ON folders (owner)
"""
_REREAD = 50
"""The newest messages of each folder, in which the step to format 3 looks for aliases."""


def stored_format(database: Database) -> int:
    """0 for an empty file."""
    [(application, version, tables)] = database.rows(
        tuple[int, int, int],
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version",
    )
    if (application, version, tables) == (0, 0, 0):
        return 0
    if application != APPLICATION_ID or version < 1:
        raise UbefilterError(f"{database.path} is not a corrections store. Move it away.")
    if version > FORMAT:
        raise UbefilterError(
            f"{database.path} has format {version}, and this ubefilter reads up to {FORMAT}.\n"
            "Upgrade ubefilter."
        )
    return version


def bring_up_to_date(database: Database) -> None:
    """In one transaction, so a kill or a full disk leaves the file as it was."""
    if stored_format(database) == FORMAT:
        return
    database.run("PRAGMA auto_vacuum = FULL")
    with database.transaction():
        # Another caller may have got there first.
        if (version := stored_format(database)) == FORMAT:
            return
        if version == 1:
            database.run("ALTER TABLE corrections RENAME TO format_1")
        for statement in (
            _SINCE_FORMAT_3 if version == 2 else f"{_TABLES};{_SINCE_FORMAT_3}"
        ).split(";"):
            database.run(statement)
        if version:
            (_from_format_1 if version == 1 else _from_format_2)(database)
        database.run(f"PRAGMA application_id = {APPLICATION_ID}")
        database.run(f"PRAGMA user_version = {FORMAT}")


def check_corrections(database: Database, table: str = "corrections") -> None:
    wrong = database.number(
        f"SELECT sequence FROM {table} WHERE typeof(identity) || typeof(is_spam)"
        " || typeof(learned) || typeof(size) || typeof(raw) != 'blobintegerrealintegerblob'"
    )
    if wrong:
        raise sqlite3.DatabaseError(f"correction {wrong} holds a value of the wrong type")


def _from_format_1(database: Database) -> None:
    """It held corrections alone."""
    check_corrections(database, "format_1")
    columns = "sequence, identity, is_spam, learned, size, raw"
    database.run(f"INSERT INTO corrections ({columns}) SELECT {columns} FROM format_1")
    database.run("DROP TABLE format_1")
    # Format 1 knew SpamAssassin's report by its own identity, and not by that of the original.
    for sequence in database.column(int, "SELECT sequence FROM corrections ORDER BY 1 DESC"):
        [raw] = database.column(bytes, "SELECT raw FROM corrections WHERE sequence = ?", sequence)
        if (original := reported_original(raw)) is not raw:
            statement = "UPDATE OR IGNORE corrections SET identity = ? WHERE sequence = ?"
            database.run(statement, identity(original), sequence)
    update_labels(
        database, database.column(bytes, "SELECT identity FROM corrections ORDER BY sequence")
    )


def _from_format_2(database: Database) -> None:
    """The next scan labels the mail anew, once it has seen which paths have read marks."""
    check_corrections(database)
    renamed: list[bytes] = []
    query = "SELECT id, path, pattern, owner FROM folders"
    for folder, path, pattern, old in database.rows(tuple[int, bytes, bytes, str], query):
        # Format 2 missed some domains in paths, and so took namesakes for one person.
        owner = owner_of(os.fsdecode(path), Path(os.fsdecode(pattern)))
        if "@" not in owner:
            owner = old
        elif owner != old:
            database.run("UPDATE folders SET owner = ? WHERE id = ?", owner, folder)
            query = "SELECT identity FROM copies WHERE folder = ? AND identity IS NOT NULL"
            renamed += database.column(bytes, query, folder)
        copies = database.rows(
            tuple[int, bytes, bytes],
            "SELECT id, place, facts FROM copies WHERE folder = ? AND gone IS NULL"
            " AND facts IS NOT NULL ORDER BY id DESC",
            folder,
        )
        for number, (row, place, encoded) in enumerate(copies):
            file, facts = os.fsdecode(path + place), decode_facts(encoded)
            judged = None if facts.was_flagged is None else facts.arrived
            statement = "UPDATE copies SET is_seen = ?, judged = ? WHERE id = ?"
            database.run(statement, is_seen(file), judged, row)
            if owner and number < _REREAD and place.startswith(b"/"):
                for message in read_file(file, True, Tally()):
                    note_deliveries(database, owner, deliveries(None, message.raw), facts.arrived)
    for sequence in database.column(int, "SELECT sequence FROM corrections WHERE user != ''"):
        query = "SELECT user, raw, learned FROM corrections WHERE sequence = ?"
        [(user, raw, learned)] = database.rows(tuple[str, bytes, float], query, sequence)
        note_deliveries(database, user, deliveries(None, raw), learned)
    update_labels(database, renamed)
    # The daemons' tables are made anew, by today's rules.
    database.run("UPDATE corrections SET personal_keys = NULL")
    database.run("DELETE FROM counters WHERE name IN ('personal', 'published')")
