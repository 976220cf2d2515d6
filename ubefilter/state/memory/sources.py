"""The messages that `learn` is pointed at."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from ubefilter.mailboxes.labelled import LabelledPaths
from ubefilter.mailboxes.storage import StoredMessage, read_path, read_stream
from ubefilter.mailboxes.tally import Tally
from ubefilter.message.forwarded import attached_messages
from ubefilter.message.headers import split_message
from ubefilter.state.memory.change import Label

STDIN = "-"


def messages_to_learn(
    names: Sequence[str], stdin: BinaryIO, label: Label, unwrap: bool, tally: Tally
) -> Iterator[bytes]:
    """With `unwrap`, the messages attached to them instead; never the covering note itself."""
    for message in _read(names, stdin, label, tally):
        found = list(attached_messages(message.raw)) if unwrap else [message.raw]
        if not found:
            tally.note("skipped, no message is attached", message.source)
        for raw in found:
            if split_message(raw, limit=1)[0]:
                yield raw
            else:
                tally.note("skipped, no header fields", message.source)


def _read(
    names: Sequence[str], stdin: BinaryIO, label: Label, tally: Tally
) -> Iterator[StoredMessage]:
    paths = [Path(name) for name in names if name != STDIN]
    is_spam = label is Label.SPAM
    # As in training, `--ham ~/Maildir` must not take in the Junk folder.
    labelled = LabelledPaths([], paths) if is_spam else LabelledPaths(paths, [])
    for path in labelled.paths(is_spam):
        if label is Label.FORGET:
            yield from read_path(path, tally)
        else:
            yield from labelled.read(path, is_spam, tally)
    if STDIN in names:
        yield from read_stream(stdin, STDIN, tally)
