"""This machine's Dovecot: planning our files, and installing them once it has tried them."""

import grp
import pwd
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from ubefilter.config.site import Config
from ubefilter.dovecot.files import GROUP, PROTOCOLS, VERSIONS, Plan
from ubefilter.dovecot.includes import SETTINGS, Configuration
from ubefilter.dovecot.programs import attempt, config_option, program, run
from ubefilter.dovecot.settings import Block, Settings, read_settings
from ubefilter.dovecot.trial import FILING, Outcome, try_out
from ubefilter.errors import UbefilterError
from ubefilter.files import write_atomically
from ubefilter.mailboxes.owners import user_name
from ubefilter.mailboxes.roles import FolderNames, Role, folder_names
from ubefilter.state.store.drop import DROP_FOLDER
from ubefilter.state.store.speakers import MailAccounts, login_of, user_digest

FOLDER = Path("/opt/ubefilter/dovecot")
SOCKET_FOLDER = Path("/run/ubefilter-learn")
USERS_AT_ONCE = 1000

_USERS_UID = re.compile(r"(?m)^userdb: (.+)\n(?:  .*\n)*?  uid *: (\S+)")
_WITHDRAWN = b"# Dovecot did not work with ubefilter's settings. Run `ubefilter dovecot`.\n"
_WITHOUT_ASKING = "To write the files without asking Dovecot, name its version with --for."


def blind_plan(version: str, config: Config, folder: Path) -> Plan:
    """For a Dovecot that we know nothing of."""
    nothing = Settings(Block())
    drop_folder = config.state_dir.absolute() / DROP_FOLDER
    site, names = dict.fromkeys(PROTOCOLS, nothing), folder_names(config)
    return Plan(version, site, nothing.junk_folder(), names, folder, drop_folder, None)


class Dovecot:
    def __init__(self, main: Path | None, folder: Path) -> None:
        if not program("dovecot"):
            raise UbefilterError(f"Dovecot is not installed here.\n{_WITHOUT_ASKING}")
        self.version = run("dovecot", "--version")[:3]
        if self.version not in VERSIONS:
            supported = " and ".join(VERSIONS)
            raise UbefilterError(f"Dovecot {self.version} is not supported; {supported} are.")
        self.folder = folder
        self._main = main
        try:
            self.configuration = Configuration(main or _main_file(), folder)
            # Without our file, which may be for another version, or the very cause of a fault.
            with self.configuration.copy(None) as bare:
                self.site = {each: read_settings(bare, each) for each in PROTOCOLS}
        except (UbefilterError, OSError) as error:
            raise UbefilterError(f"{self._fault() or error}\n{_WITHOUT_ASKING}") from error

    @cached_property
    def accounts(self) -> MailAccounts:
        """Those under which it keeps mail that is not the account's own."""
        of_all = self._uids_in_settings
        virtual = {
            user_digest(user): uid
            for user, uid in self._users_uids.items()
            if uid not in of_all and login_of(uid) != user_name(user)
        }
        # A service's account that has all the virtual users will get the next one too.
        if not of_all and len(uids := set(virtual.values())) == 1 and not _has_shell(*uids):
            return MailAccounts(tuple(uids))
        return MailAccounts(of_all, virtual)

    @property
    def some_uid(self) -> int | None:
        """A mail user's, since the site's scripts may be closed to other accounts."""
        uids = self._uids_in_settings or [*self._users_uids.values()][::-1]
        return uids[0] if uids else None

    @cached_property
    def _uids_in_settings(self) -> tuple[int, ...]:
        return tuple(filter(None, map(_uid, self.site["imap"].mail_accounts())))

    @cached_property
    def _users_uids(self) -> dict[str, int]:
        """Empty if Dovecot is not running, or cannot list its users."""
        ask = ("doveadm", *config_option(self._main), "user")
        found: dict[str, str] = {}
        with suppress(UbefilterError):
            users = run(*ask, "*").splitlines()
            for at in range(0, len(users), USERS_AT_ONCE):
                answer = attempt(*ask, "-u", "--", *users[at : at + USERS_AT_ONCE]).stdout
                found |= dict(_USERS_UID.findall(answer.decode(errors="replace")))
        return {user: uid for user, account in found.items() if (uid := _uid(account))}

    @cached_property
    def without_us(self) -> Outcome:
        return self.try_with(None, move=False)

    def try_with(self, folder: Path | None, move: bool = True) -> Outcome:
        """With our files from that folder."""
        with self.configuration.copy(folder and folder / SETTINGS) as copy:
            return try_out(copy, folder or self.folder, self.some_uid, move)

    def plan(self, config: Config, socket_folder: Path | None = None) -> Plan:
        # The unit behind the socket knows only the usual state directory.
        usual = SOCKET_FOLDER if config.state_dir == Config().state_dir else None
        junk = self.site["imap"].junk_folder()
        if not junk.has_role(Role.JUNK):
            # The site's own scripts may file spam already, into a folder that has no mark.
            in_use = (each for each in self.without_us.filed_in.values() if each != "INBOX")
            junk = self.site["imap"].junk_folder(next(in_use, ""))
        plan = blind_plan(self.version, config, self.folder)
        marked = [(name, role) for role, names in self.marks().items() for name in names]
        return replace(
            plan,
            site=self.site,
            junk=junk,
            names=FolderNames(((junk.name, Role.JUNK), *marked, *plan.names.added)),
            socket_folder=socket_folder or usual,
            has_group=_has_group(),
        )

    def marks(self) -> dict[Role, list[str]]:
        folders = list(self.site["imap"].folders())
        return {role: [each.name for each in folders if each.has_role(role)] for role in Role}

    def install(self, plan: Plan) -> Outcome:
        """Write the files, unless Dovecot has a fault with them that it has not without them."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # Beside their place, so that it shows if mail users cannot get there.
        with TemporaryDirectory(prefix=".trial-", dir=self.folder) as name:
            (draft := Path(name)).chmod(0o755)
            (drop_folder := draft / DROP_FOLDER).mkdir()
            drop_folder.chmod(0o1733)
            replace(plan, folder=draft, drop_folder=drop_folder, socket_folder=None).write()
            outcome = self.try_with(draft)
        # Dovecot skips users' own rules after an error in a script that runs before them.
        fault = outcome.fault or outcome.errors(FILING)
        if fault and not outcome.fails_as(self.without_us):
            raise UbefilterError(self._refuse(fault.replace(name, str(self.folder))))
        plan.write()
        return outcome

    def _refuse(self, fault: str) -> str:
        text = f"the files were not written, since Dovecot would not work with them. {fault}\n"
        if not program("sievec"):
            text += "Install dovecot-sieve, and run `ubefilter dovecot` again."
        else:
            text += "Fix that, and run `ubefilter dovecot` again."
        old = self.folder / SETTINGS
        now = self.try_with(self.folder, move=False) if old.exists() else None
        if now and now.fault and not now.fails_as(self.without_us):
            write_atomically(old, _WITHDRAWN)
            text += f" {old} failed too, and is now empty: run `doveadm reload`."
        return text

    def _fault(self) -> UbefilterError | None:
        """Dovecot's own words, which name the real file and line."""
        try:
            run("doveconf", *config_option(self._main), "-n")
        except UbefilterError as error:
            return error
        return None


def _main_file() -> Path:
    """doveconf names it on its first line, even if it then finds a fault."""
    head = attempt("doveconf", "-n").stdout.decode(errors="replace").partition("\n")[0]
    return Path(head.partition(": ")[2] or "/etc/dovecot/dovecot.conf")


def _uid(account: str) -> int | None:
    with suppress(KeyError):
        return int(account) if account.isdecimal() else pwd.getpwnam(account).pw_uid
    return None


def _has_shell(uid: int) -> bool:
    with suppress(KeyError):
        return not pwd.getpwuid(uid).pw_shell.endswith(("/nologin", "/false"))
    return False


def _has_group() -> bool:
    """Dovecot refuses every login while its settings name a group that is missing."""
    with suppress(KeyError):
        return bool(grp.getgrnam(GROUP))
    return False
