"""Which of the mail inside a named path takes the path's label, and in what form."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.roles import FolderNames, Role, without_suffix
from ubefilter.mailboxes.storage import StoredMessage, read_path
from ubefilter.mailboxes.tally import Tally
from ubefilter.message.forwarded import reported_original

_DELETED = "marked as deleted"


def why_unlabelled(name: str, is_spam: bool, names: FolderNames) -> str | None:
    """Why a file or folder does not take the label of the path that it lies in."""
    if "T" in name.partition(":2,")[2]:
        return _DELETED
    roles = names.roles(name) - ({Role.JUNK} if is_spam else set())
    return f"{min(roles)} folder that was not named" if roles else None


def labelled(
    messages: Iterable[StoredMessage],
    is_spam: bool,
    names: FolderNames,
    tally: Tally,
    unwrap: bool = True,
) -> Iterator[StoredMessage]:
    """Those that take the label. With `unwrap`, SpamAssassin's reports give way to the original."""
    for message in messages:
        if reason := _why_skipped(message, is_spam, names):
            tally.note(f"skipped, {reason}", message.source)
        elif unwrap and (original := reported_original(message.raw)) is not message.raw:
            tally.note("taken out of SpamAssassin's report", message.source)
            yield replace(message, raw=original)
        else:
            yield message


def holds_both_classes(path: Path) -> bool:
    """Whether it is a Gmail export, where each message has labels in place of a folder."""
    # A pipe can be read only once.
    if not (path.is_file() or path.is_dir()):
        return False
    try:
        return bool(next((message.labels for message in read_path(path)), ()))
    except UbefilterError:
        return False


def _why_skipped(message: StoredMessage, is_spam: bool, names: FolderNames) -> str | None:
    if not message.raw or message.raw.isspace():
        return "empty file"
    if message.deleted:
        return _DELETED
    if not message.labels:
        return None
    # Gmail exports a single label to a file of that name, and naming the file names the label.
    file = without_suffix(Path(message.source.rstrip("0123456789").removesuffix(":")).name)
    levels = [level for label in message.labels for level in label.split("/")]
    roles = {role for level in levels if level != file for role in names.roles(level)}
    if unnamed := roles - ({Role.JUNK} if is_spam else set()):
        return f"labelled {min(unnamed)} in Gmail"
    if is_spam and not roles and file not in levels:
        return "not labelled Junk in Gmail"
    return None
