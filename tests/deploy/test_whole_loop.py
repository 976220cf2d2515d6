"""From a missed spam to a new model and back, on real Postfix and Dovecot, as installed."""

import os
import re
from contextlib import suppress

from harness.machine import CONFIG
from harness.mail import campaign, ham, spam
from harness.private_server import ACCOUNTS, wait_until
from harness.smtp import send

ALICE, BOB = "alice@example.org", "bob@example.org"


def fill(maildir, messages):
    """Old, read mail that only its owner may open."""
    for name in ("cur", "new", "tmp"):
        (maildir / name).mkdir(parents=True)
    for number, message in enumerate(messages):
        (maildir / f"cur/{1_700_000_000 + 60 * number}.M{number}.old:2,S").write_bytes(message)
    for path in (maildir, *maildir.rglob("*")):
        os.chown(path, ACCOUNTS["vmail"], ACCOUNTS["vmail"])
        path.chmod(0o700 if path.is_dir() else 0o600)


def milter_workers(host):
    """The user id of each child of the supervisor."""
    found = {}
    for process in host.path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes().endswith(b"/ubefilter\0milter\0"):
                status = (process / "status").read_text()
                found[process.name] = re.findall(r"(?:PPid|Uid):\s+(\d+)", status)
    supervisors = {pid for pid, (parent, _) in found.items() if parent not in found}
    return [int(user) for parent, user in found.values() if parent in supervisors]


def test_a_move_to_junk_changes_the_next_verdict_with_no_restart_and_models_roll_back(host):
    dovecot, maildir = host.dovecot, host.dovecot.maildir(ALICE)
    fill(maildir, map(ham, range(100)))
    fill(maildir / ".Junk", map(spam, range(100)))
    host.path("/etc/ubefilter/recipe.toml").write_text('families = ["ngram"]\n')
    host.path("/etc/ubefilter/recipe.toml").chmod(0o644)
    training = f'ham = ["{maildir}"]\nspam = ["{maildir}/.Junk"]\nrecipe = "recipe.toml"\njobs = 1'
    config = host.path(CONFIG)
    config.write_text(config.read_text().replace("[training]", f"[training]\n{training}"))

    def retrain(unit):
        said = host.run(*host.unit(unit)).stdout
        assert said.startswith("promoted "), said
        return re.match(r"promoted (\w+)", said)[1]

    def is_served(model):
        # Until the old worker has gone, a connection may still reach it.
        loaded = re.findall(r"(?:ready on \S+|reloaded:) model=(\w+)", log())[-1]
        return loaded == model and len(milter_workers(host)) == 1

    def filed(number, model, user=ALICE):
        """The folder that the next message of the campaign reaches, once that model is served."""
        wait_until(lambda: is_served(model), f"model {model} to be served")
        assert send(host.postfix.port, campaign(number), recipients=[user]).startswith("250")
        host.postfix.wait_until_empty()
        mark = f"<{number}@symposia.example>".encode()
        ((folder, message),) = [
            (folder, message)
            for folder in ("INBOX", "Junk")
            for message in dovecot.messages(user, folder)
            if mark in message
        ]
        assert f"model={model}".encode() in message
        return folder

    first = retrain("ubefilter-retrain")
    with host.daemon("ubefilter-milter") as log:
        service_user = int(host.run("id", "-u", "ubefilter").stdout)
        assert set(milter_workers(host)) == {service_user} != {0}
        assert filed(1, first) == "INBOX"

        with dovecot.imap(ALICE) as imap:
            imap.select("INBOX")
            (uid,) = imap.uid("SEARCH", "FROM", "symposia.example")[1]
            assert imap.uid("MOVE", uid, "Junk")[0] == "OK"

        for number, unit in ((2, "ubefilter-retrain-quick"), (4, "ubefilter-retrain")):
            assert filed(number, retrain(unit)) == "Junk"
            host.run("ubefilter", "models", "rollback")
            # Alice's own correction outlasts any model.
            assert filed(number + 1, first, BOB) == "INBOX"
            assert filed(number + 10, first) == "Junk"

        doctor = host.run("ubefilter", "doctor").stdout
        assert "the store is sound. Corrections in it: 1." in doctor
        assert log().count(" ready on ") == 1
