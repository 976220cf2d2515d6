"""What nobody said is no label."""

import time
from email.utils import formatdate

import pytest

from harness.mailboxes import mbox, note, put
from harness.store import DAY, START, delivered
from ubefilter.state.store.own_moves import note_own_moves
from ubefilter.state.store.records import Origin


def test_unread_mail_has_no_label_though_it_bears_no_verdict(spool):
    read = spool.put(note(0))
    put(spool.box("bob") / "new/1.a.mx", note(1))
    assert spool.label(note(1)) == (False, Origin.UNREAD)
    read.unlink()
    spool.put(note(2), flags="")
    assert spool.subjects() == []


def test_an_archive_without_read_marks_trains_but_what_is_then_delivered_to_it_does_not(spool):
    put(spool.box("alice") / "new/1.a.mx", note(1))
    spool.put(note(2), flags="")
    assert spool.subjects() == ["Note 1", "Note 2"]
    time.sleep(0.02)
    put(spool.box("alice") / "new/3.a.mx", note(3))
    assert spool.subjects() == ["Note 1", "Note 2"]


@pytest.mark.parametrize(
    ("read", "unread", "marked", "learnt"),
    [
        (b"Status: RO\n", b"", 3, 3),
        (b"Status: RO\n", b"", 1, 10),
        (b"X-Mozilla-Status: 0001\n", b"X-Mozilla-Status: 0000\n", 5, 5),
        (b"X-Gmail-Labels: Inbox\n", b"X-Gmail-Labels: Inbox,Unread\n", 5, 5),
    ],
    ids=["a spool", "a corpus with a stray mark", "Thunderbird", "Gmail"],
)
def test_an_mbox_shows_what_was_read_if_it_keeps_marks(spool, read, unread, marked, learnt):
    marks = [read] * marked + [unread] * (10 - marked)
    put(spool.folder / "inbox", mbox(mark + note(n) for n, mark in enumerate(marks)))
    spool.configure(ham="inbox")
    assert len(spool.subjects()) == learnt


@pytest.mark.parametrize("has_verdict", [True, False], ids=["first verdict", "first reading"])
def test_mail_that_passed_unscored_counts_as_mail_that_we_passed(spool, has_verdict):
    spool.put(note(1), day=1)
    if has_verdict:
        spool.put(delivered(note(2)), day=2)
    else:
        spool.records()
    spool.put(note(3), user="bob", day=3 if has_verdict else int(time.time() - START) // DAY + 1)
    assert [spool.label(note(n))[1] for n in (1, 3)] == [Origin.ARCHIVE, Origin.READ]


def test_mail_that_passed_unscored_into_dovecots_own_format_is_no_archive(spool):
    box = spool.folder / "vmail/example.org/carl/mailboxes/INBOX/dbox-Mails"
    for day, raw in enumerate((note(1), delivered(note(2)), note(3)), 1):
        raw = f"Received: by mx; {formatdate(START + day * DAY)}\n".encode() + raw
        put(box / f"u.{day}", b"2 M1e C6553f100\n\x01\x02N          %016X\n%s" % (len(raw), raw))
    spool.configure(ham="vmail/*/*/mailboxes")
    assert [spool.label(note(n))[1] for n in (1, 3)] == [Origin.ARCHIVE, Origin.READ]


def test_mail_that_passed_by_a_users_own_correction_stays_that_users_word(spool):
    spool.put(delivered(note(1)).replace(b"=content", b"=correction"))
    [record] = spool.records().values()
    assert (record.origin, record.is_personal) == (Origin.KEPT, True)


def test_flagged_mail_that_was_opened_in_junk_and_deleted_is_not_remembered(spool):
    files = [spool.put(delivered(note(n), "Yes"), ".Junk", flags="") for n in (1, 2)]
    files.append(spool.put(delivered(note(3)), ".Junk"))
    spool.records()
    files[0] = files[0].rename(f"{files[0]}S")
    spool.records()
    for file in files:
        file.unlink()
    assert spool.subjects() == ["Note 2", "Note 3"]


@pytest.mark.parametrize(
    ("days_old", "deleted", "learnt"),
    [
        ((3, 2, 1), (1, 2), (0,)),
        ((2,), (0,), ()),
        ((3, 2, 0), (0, 1, 2), (0, 1)),
        ((3, 2, 1), (0, 1, 2), (0, 1, 2)),
        ((30, 2), (0,), (0, 1)),
    ],
    ids=["picked out", "alone", "awaited", "emptied", "expired"],
)
def test_tagged_mail_that_may_have_been_opened_between_two_scans_is_not_remembered(
    spool, days_old, deleted, learnt
):
    files = []
    for number, days in enumerate(days_old):
        received = f"Received: by mx; {formatdate(time.time() - days * DAY)}\n".encode()
        files.append(spool.put(received + delivered(note(number), "Yes"), ".Junk", flags=""))
    spool.records()
    for number in deleted:
        files[number].unlink()
    assert spool.subjects() == [f"Note {number}" for number in learnt]


def test_our_own_moves_are_nobodys_word_and_a_users_move_after_them_is(spool):
    file = spool.put(raw := delivered(note(1)))
    for folder, label in ((".Junk", (True, Origin.FLAGGED)), ("", (False, Origin.READ))):
        spool.records()
        note_own_moves(spool.config, [("Alice@example.org", raw)], to_junk=bool(folder))
        file = spool.move(file, folder)
        assert spool.label(raw) == label
    spool.move(file, ".Junk")
    assert spool.label(raw) == (True, Origin.FILED)
