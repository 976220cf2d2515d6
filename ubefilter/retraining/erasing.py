"""Erasing a person or a domain from the store, and from all that was made from it."""

import shutil
from contextlib import suppress

from ubefilter.config.site import Config
from ubefilter.retraining.daemon_tables import publish_tables
from ubefilter.retraining.run import MEMO, Retraining
from ubefilter.retraining.site_mail import open_mail
from ubefilter.state import last_run
from ubefilter.state.locks import full_run_lock, promotion_lock, scan_lock
from ubefilter.state.people import Whom
from ubefilter.state.store import users
from ubefilter.state.store.redaction import Redactor
from ubefilter.state.store.store import open_corrections
from ubefilter.state.versions import ModelVersions


def erase(config: Config, whom: Whom) -> str | None:
    """Says what became of the models, if they had to change."""
    state_dir, versions = config.state_dir, ModelVersions(config)
    # A run that has the mail in memory would write it back.
    with (
        full_run_lock(state_dir),
        scan_lock(state_dir, wait=True),
        promotion_lock(state_dir, wait=True),
        open_corrections(config) as database,
    ):
        users.erase(database, whom)
        publish_tables(database, config)
        if not (database.get(users.UNFINISHED) or _is_in_a_report(versions, whom)):
            return None
        with suppress(FileNotFoundError):
            shutil.rmtree(state_dir / "comparison")
        (state_dir / MEMO).unlink(missing_ok=True)
        last_run.forget_details(config)
        outcome = None
        if versions.ids():
            with open_mail(config) as mail:
                # Others' mailboxes still name the person, and some models keep words as they are.
                mail.redacted = Redactor(whom).redacted
                outcome = Retraining(config).relearn(mail)
            versions.keep_active_alone()
            # Training has parsed other people's mail again, and that may name the person.
            users.forget_vectors(database)
        database.put(users.UNFINISHED, 0)
        return outcome and f"{outcome} Earlier models and all reports are removed."


def _is_in_a_report(versions: ModelVersions, whom: Whom) -> bool:
    """A report outlasts the store's memory of mail that was deleted."""
    mention = whom.mention()
    paths = [f"{domain}/{local}".rstrip("/") for local, domain in whom.spellings()]
    paths += [name for name in whom.names if "@" not in name]
    reports = (versions.report_path(each) for each in versions.ids())
    texts = (each.read_text(errors="replace").lower() for each in reports if each.exists())
    return any(mention.search(text) or any(f"/{p}/" in text for p in paths) for text in texts)
