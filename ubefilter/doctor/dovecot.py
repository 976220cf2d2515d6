"""Whether Dovecot delivers a message, files spam into Junk, and hands in a user's correction."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from ubefilter.config.site import Config
from ubefilter.doctor.finding import Check, Finding
from ubefilter.dovecot.files import Plan
from ubefilter.dovecot.includes import HOOK, is_ours
from ubefilter.dovecot.programs import config_option, program, run
from ubefilter.dovecot.settings import read_settings
from ubefilter.dovecot.site import FOLDER, Dovecot
from ubefilter.dovecot.trial import DOMAIN, FILING, Outcome, try_out
from ubefilter.errors import UbefilterError
from ubefilter.state.notes import read_note
from ubefilter.state.store.drop import DROP_FOLDER
from ubefilter.state.store.speakers import MAIL_ACCOUNTS, MailAccounts
from ubefilter.state.store.store import read_corrections

DOVECOT = Check("dovecot")

_WRITE = "Run `ubefilter dovecot`, and then `doveadm reload`."


def check_dovecot(config: Config, main: Path | None) -> Iterator[Finding]:
    if not program("dovecot"):
        yield DOVECOT.skipped("it is not installed here.")
        return
    if os.geteuid():
        yield DOVECOT.skipped("only root can try a delivery.", "Run doctor as root.")
        return
    try:
        settings = read_settings(main, "lda")
    except UbefilterError as error:
        yield DOVECOT.failed(
            f"it cannot read its settings: {error}",
            f"Fix the line that it names. If that is in ubefilter.conf: {_WRITE}",
        )
        return
    values = (value for block in settings.top.walk() for value in block.values.values())
    scripts = (Path(each.removeprefix("file:")) for each in values if each.endswith(".sieve"))
    folder = next((each.parent for each in scripts if is_ours(each.parent)), None)
    dovecot = Dovecot(main, folder or FOLDER)
    if folder is None:
        if fault := dovecot.without_us.fault:
            yield DOVECOT.failed(f"a test with a made-up user fails. {fault}", "See Dovecot's log.")
        yield DOVECOT.warning(
            "it does not use ubefilter's settings, so they file no spam and learn from no moves.",
            "Run `ubefilter dovecot`, and add the line that it prints.",
        )
        return
    # The hook of an older version would hand in the test as a real correction.
    is_current = DOMAIN in (folder / HOOK).read_text("utf-8")
    with dovecot.configuration.as_it_is() as copy:
        trial = try_out(copy, folder, dovecot.some_uid, move=is_current)
    plan = dovecot.plan(config)
    yield _verdict(trial, _is_learnt(trial.user, config), dovecot, plan)
    if dovecot.configuration.includes_ours and _differs(plan):
        yield DOVECOT.warning(f"the files in {folder} do not suit today's settings.", _WRITE)
    known = read_note(config.state_dir / MAIL_ACCOUNTS, MailAccounts) or MailAccounts()
    if not known.covers(dovecot.accounts):
        yield DOVECOT.warning(
            "it keeps mail under accounts that are new to ubefilter, whose moves may be refused.",
            "Run `ubefilter dovecot`.",
        )
    yield from _check_loaded(dovecot, main, folder)


def _verdict(trial: Outcome, is_learnt: bool, dovecot: Dovecot, plan: Plan) -> Finding:
    if trial.fault and trial.fails_as(dovecot.without_us):
        return DOVECOT.failed(
            f"a test fails, even without ubefilter's settings. {trial.fault}", "See Dovecot's log."
        )
    if fault := trial.fault or trial.errors(FILING):
        return DOVECOT.failed(f"ubefilter's settings make a test fail. {fault}", _WRITE)
    for protocol, name in trial.filed_in.items():
        if name == "INBOX":
            return DOVECOT.failed(
                f"tagged mail that comes through {protocol} is not filed into Junk.",
                f"Make ubefilter's line the last of Dovecot's settings. {_WRITE}",
            )
    done = f"test mail was delivered, and spam was filed into {trial.filed_in['lda']}"
    if is_learnt:
        return DOVECOT.ok(f"{done}. A move there was learnt, in a store of the test's own.")
    if not trial.was_moved:
        return DOVECOT.warning(f"{done}, but a move there over IMAP could not be tried.", _WRITE)
    return DOVECOT.failed(
        f"{done}, but a move there was not learnt. {trial.errors()}".rstrip(),
        f"Check the drop folder, {plan.drop_folder}. {_WRITE}",
    )


def _is_learnt(user: str, config: Config) -> bool:
    """Takes the test's correction from the real drop folder, into a store that is thrown away."""
    real = config.state_dir / DROP_FOLDER
    with TemporaryDirectory(prefix="ubefilter-") as scratch:
        (copies := Path(scratch, DROP_FOLDER)).mkdir()
        for path in real.glob(".*.spam.copy*"):
            with suppress(FileNotFoundError):
                content = path.read_bytes() if stat.S_ISREG(path.lstat().st_mode) else b""
                if content.startswith(f"{user}\n".encode()):
                    path.unlink()
                    # As root's, since no account is on record for a made-up user.
                    (copies / f"{path.name.split('.')[1]}.spam.copy").write_bytes(content)
        corrections = read_corrections(replace(config, state_dir=Path(scratch)))
        return [each.is_spam for each in corrections] == [True]


def _differs(plan: Plan) -> bool:
    def essence(text: str) -> str:
        # The admin may have chosen another socket.
        return re.sub(r".*_socket_dir = .*\n", "", text)

    texts = {plan.folder / name: text for name, text in plan.texts().items()}
    return any(essence(path.read_text("utf-8")) != essence(text) for path, text in texts.items())


def _check_loaded(dovecot: Dovecot, main: Path | None, folder: Path) -> Iterator[Finding]:
    # Dovecot makes this socket anew whenever it reads its settings. In 2.4, base_dir is not among
    # the settings of any protocol.
    mark = Path(run("doveconf", *config_option(main), "-h", "base_dir").strip(), "config")
    if not mark.exists():
        yield DOVECOT.warning("it is not running.", "Run `systemctl start dovecot`.")
        return
    files = [*dovecot.configuration.files, *folder.glob("*.conf")]
    if changed := [each for each in files if each.stat().st_mtime > mark.stat().st_mtime]:
        yield DOVECOT.warning(
            f"it has not read the last change to {changed[0]}.", "Run `doveadm reload`."
        )
