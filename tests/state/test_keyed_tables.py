"""Tables of keyed hashes, which retraining writes and the daemons read."""

import random
import time
from contextvars import copy_context

import pytest

from ubefilter.state.directory import FILES_AS_OF
from ubefilter.state.keyed_tables import LiveTable, site_secret, table_path, write_table


def write(state, entries):
    secret = site_secret(state)
    write_table(state, "t", secret, {secret.hash("to", key): n for key, n in entries.items()})


def test_a_table_gives_back_its_entries_and_no_others(tmp_path):
    chance = random.Random(1)
    entries = {f"user{n}@example.org": chance.randrange(2**32) for n in range(2000)}
    write(tmp_path, entries)
    table = LiveTable(tmp_path, "t").current()
    assert {key: table.get("to", key) for key in entries} == entries
    assert {table.get("from", key) for key in entries} == {None}
    assert table.get("to", "user1@example", ".org") is None
    assert b"example" not in table_path(tmp_path, "t").read_bytes()


def test_two_sites_hash_one_address_differently_and_each_keeps_its_secret(tmp_path):
    one, two, again = (site_secret(tmp_path / name).hash("to", "a@b.org") for name in "aba")
    assert one == again != two
    assert (tmp_path / "a" / "secret").stat().st_mode & 0o007 == 0


def test_a_reader_follows_the_table_as_it_appears_changes_and_goes(tmp_path):
    live = LiveTable(tmp_path / "state", "t")
    assert not live.current()
    for value in (1, 2, 3):
        write(tmp_path / "state", {"a": value})
        assert live.current().get("to", "a") == value
    same = live.current()
    write(tmp_path / "state", {"a": 3})
    assert live.current() is same
    table_path(tmp_path / "state", "t").unlink()
    assert (live.current().get("to", "a"), live.current().problem) == (None, None)


def test_a_table_that_arrives_before_its_secret_counts_once_that_is_there(tmp_path):
    write(tmp_path, {"a": 1})
    secret = (tmp_path / "secret").rename(tmp_path / "under way")
    live = LiveTable(tmp_path, "t")
    assert live.current().problem and live.current() is live.current()
    secret.rename(tmp_path / "secret")
    assert live.current().get("to", "a") == 1


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("t.table", b"", "damaged"),
        ("t.table", b"ubetab1\n" + b"\xff" * 40, "damaged"),
        ("secret", b"x" * 32, "another secret"),
        ("secret", b"", "damaged"),
    ],
)
def test_a_damaged_table_is_empty_and_says_why(tmp_path, name, content, problem):
    write(tmp_path, {"a": 1})
    (tmp_path / name).write_bytes(content)
    table = LiveTable(tmp_path, "t").current()
    assert table.get("to", "a") is None
    assert problem in table.problem


def test_messages_share_a_look_at_a_table_only_if_it_was_taken_after_they_ended(tmp_path):
    secret, live = site_secret(tmp_path), LiveTable(tmp_path, "t")

    def value_for(ended):
        def look():
            FILES_AS_OF.set(ended)
            return live.current().at(1)

        return copy_context().run(look)

    write_table(tmp_path, "t", secret, {1: 1})
    ended = time.monotonic()
    assert value_for(ended) == 1
    write_table(tmp_path, "t", secret, {1: 2, 2: 2})
    assert [value_for(ended), value_for(time.monotonic())] == [1, 2]
