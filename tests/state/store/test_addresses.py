import os
import pwd
import time

import msgspec
import pytest

from harness import faults
from harness.mailboxes import maildir, note, put
from harness.store import DAY, START
from ubefilter.history.rows import new_id
from ubefilter.state.people import LivePeople
from ubefilter.state.sealed_ids import Sealer
from ubefilter.state.store.change import Change, Label
from ubefilter.state.store.drop import hand_in
from ubefilter.state.store.speakers import MailAccounts, user_digest
from ubefilter.state.store.store import open_corrections, record

ALICE, BOB, OTHER_ALICE = "alice@example.org", "bob@example.org", "alice@example.net"
CARL = "carl@xn--bcher-kva.example"
TODAY = int(time.time() - START) // DAY


def to(address, number=0):
    return f"X-Original-To: {address}\n".encode() + note(number)


def sealed(spool, raw, *recipients):
    """As a daemon passes it on."""
    id = Sealer(spool.config.state_dir).sealed(new_id(time.time()), recipients)
    return raw.replace(b"\n", f"\nX-Ubefilter-Id: {id}\n".encode(), 1)


def people(spool):
    spool.records()
    return LivePeople(spool.config).current()


def speakers(spool):
    with open_corrections(spool.config) as database:
        return database.column(str, "SELECT user FROM corrections ORDER BY sequence")


def test_an_alias_is_learnt_from_delivered_mail_and_outlasts_it(spool):
    file = spool.put(to("Sales+x@example.org"))
    people(spool)
    file.unlink()
    assert people(spool).addresses(ALICE) == {ALICE, "alice", "sales@example.org"}


def test_an_alias_follows_its_mail_to_another_mailbox_and_is_then_shown_to_neither(spool):
    spool.put(to("info@example.org", 1))
    spool.put(to("info@example.org", 2), user="bob", day=10)
    assert people(spool).reached_by("info@example.org") == (ALICE, BOB)
    spool.put(to("info@example.org", 3), user="bob", day=40)
    assert people(spool).reached_by("info@example.org") == (BOB,)
    assert "info@example.org" not in people(spool).addresses(BOB)


def test_uploaded_mail_claims_no_mailbox_and_shows_nothing_of_another_customer(spool):
    spool.put(note(0), user=OTHER_ALICE)
    for number, address in enumerate((BOB, "billing@example.net"), 1):
        spool.put(to(address, number))
    assert people(spool).addresses(ALICE) == {ALICE}
    assert people(spool).reached_by(BOB) == (BOB,)


@pytest.mark.parametrize(
    ("recipients", "is_proven"),
    [
        (["<Info+x@BÜCHER.example>"], True),
        ([CARL], False),
        (["info+x@bücher.example", CARL], False),
    ],
    ids=["sent to it", "the id of his own mail", "sent to both"],
)
def test_a_user_is_shown_only_an_alias_that_a_messages_id_proves(spool, recipients, is_proven):
    spool.put(sealed(spool, to("info+x@xn--bcher-kva.example", 1), *recipients), user=CARL)
    spool.put(to("boss@xn--bcher-kva.example", 2), user=CARL)
    assert people(spool).proven_aliases(CARL)[1:] == ("info@xn--bcher-kva.example",) * is_proven


def test_the_id_in_a_bounce_shows_a_user_nothing_of_another_domain(spool):
    spool.put(sealed(spool, to("sales@example.net"), "sales@example.net"))
    assert people(spool).reached_by("sales@example.net") == (ALICE,)
    assert people(spool).proven_aliases(ALICE) == ("alice",)


def test_once_mail_is_sealed_an_upload_claims_nothing_and_proof_ends_earlier_claims(spool):
    spool.put(to("info@example.org", 1))
    assert people(spool).reached_by("info@example.org") == (ALICE,)
    spool.put(sealed(spool, to("info@example.org", 2), "info@example.org"), user="bob", day=TODAY)
    assert people(spool).aliases == {"info@example.org": (BOB,)}
    spool.put(to("boss@example.org", 3), day=TODAY)
    record(spool.config, Label.HAM, [to("sales@example.org", 4)], ALICE)
    assert people(spool).aliases == {"info@example.org": (BOB,)}
    assert people(spool).proven_aliases(BOB) == ("bob", "info@example.org")


def test_once_mail_is_sealed_a_bare_login_cannot_upload_its_way_to_a_namesake(spool):
    spool.put(sealed(spool, to(OTHER_ALICE), OTHER_ALICE), user=OTHER_ALICE, day=TODAY)
    spool.records()
    uploads = [to(OTHER_ALICE, 1), f"To: {OTHER_ALICE}\n".encode() + note(2)]
    record(spool.config, Label.HAM, [*uploads, sealed(spool, to(ALICE, 3), ALICE)], "alice")
    assert speakers(spool) == ["alice", "alice", ALICE]


def test_a_system_account_is_one_person_with_the_address_of_its_login(spool):
    maildir(spool.folder / "home/carl/Maildir", [to("carl@example.org")])
    spool.configure(ham="home/*/Maildir")
    assert people(spool).mailbox("carl@example.org") == "carl"
    assert people(spool).reached_by("carl@example.net") == ("carl@example.net",)


def test_a_login_that_holds_the_delimiter_has_its_own_address(spool):
    maildir(spool.folder / "home/ann-marie/Maildir", [to("ann-marie@example.org")])
    spool.configure('[policy]\nrecipient_delimiter = "-"', ham="home/*/Maildir")
    assert people(spool).addresses("ann-marie") == {"ann-marie", "ann-marie@example.org"}


def test_a_login_that_is_named_after_its_domain_is_not_the_whole_domain(spool):
    maildir(spool.folder / "home/example.org/Maildir", [note(1)])
    maildir(spool.folder / "home/example.org/homes/bob/Maildir", [note(2)])
    spool.configure(ham="home/example.org")
    host = people(spool)
    assert host.speaker("example.org") == "example.org"
    assert host.whom("Example.org").names == {"example.org"}
    assert not host.whom("example.org").covers(BOB)
    domain = host.whom("@example.org")
    assert domain.covers(BOB) and not domain.covers("example.org")


def test_plus_addresses_of_an_unknown_mailbox_are_one_user(spool):
    for number, user in enumerate(("kim+1@example.net", "Kim+2@example.net")):
        record(spool.config, Label.HAM, [note(number)], user)
    assert speakers(spool) == ["kim@example.net"] * 2


def test_a_bare_login_means_the_one_mailbox_that_got_the_message(spool):
    spool.put(note(0), user=OTHER_ALICE)
    spool.records()
    record(spool.config, Label.SPAM, [to(OTHER_ALICE, 1), to(ALICE, 2), note(3)], "alice")
    record(spool.config, Label.SPAM, [b"Received: by mx\n" + note(4)], "bob")
    assert speakers(spool) == [OTHER_ALICE, ALICE, "alice", BOB]
    assert people(spool).mailbox("alice") == "alice"


@faults.needs_root
@pytest.mark.parametrize(
    ("account", "user", "speaker"),
    [
        ("a member", ALICE, None),
        ("a member", "unknown@example.org", None),
        ("a member", "@example.org", None),
        ("a member", "", "nobody"),
        ("a member", "nobody", "nobody"),
        ("alice's owner", ALICE, ALICE),
        ("alice's owner", BOB, None),
        ("alice's owner", "unknown@example.org", None),
        ("alice's owner", "unknown", None),
        ("carl's", "Carl@example.net", "carl@example.net"),
        ("carl's", "unknown@example.net", None),
        ("Dovecot's", BOB, BOB),
    ],
)
@pytest.mark.parametrize("by_socket", [False, True])
def test_only_the_mail_server_and_the_admin_speak_in_anothers_name(
    spool, account, user, speaker, by_socket
):
    member = pwd.getpwnam("nobody")
    uids = {"a member": member.pw_uid, "alice's owner": 61002, "Dovecot's": 61003, "carl's": 61004}
    uid, accounts = uids[account], MailAccounts((61003,), {user_digest("carl@example.net"): 61004})
    os.chown(spool.box("alice"), 61002, -1)
    spool.records()
    put(spool.config.state_dir / "mail-accounts.json", msgspec.json.encode(accounts))
    (folder := spool.config.state_dir / "incoming").mkdir()
    os.chown(folder, -1, member.pw_gid)
    hand_in(folder, Change(Label.SPAM, note(1), time.time(), user))
    [file] = folder.iterdir()
    # Only the service's own word on who sent it counts.
    os.chown(file.rename(f"{file}.{uid if by_socket else 0}"), 0 if by_socket else uid, -1)
    assert speakers(spool) == [speaker] * bool(speaker)
