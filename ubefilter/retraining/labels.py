"""The record of the mail that a model was trained on, which is kept beside the model's file."""

import os
from pathlib import Path

from ubefilter.errors import UbefilterError

Labels = dict[bytes, bool]
"""Whether each message is spam, by its `key`."""

_HEADER = b"ubefilter labels 1\n"
_KEY_BYTES = 8


def key(identity: bytes) -> bytes:
    return identity[:_KEY_BYTES]


def encode_labels(labels: Labels) -> bytes:
    return _HEADER + b"".join(each + bytes([labels[each]]) for each in sorted(labels))


def read_labels(model: Path) -> Labels | None:
    """None for a model that came from elsewhere, and so has no record."""
    path = Path(os.path.realpath(model)).with_suffix(".labels")
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UbefilterError(
            f"cannot read {path}: {error.strerror}.\nRun this as the service's user."
        ) from error
    if not content.startswith(_HEADER) or (len(content) - len(_HEADER)) % (_KEY_BYTES + 1):
        raise UbefilterError(
            f"{path} is damaged, or was written by a newer ubefilter.\n"
            "Remove it: the model stays, and counts as one that came from a file."
        )
    starts = range(len(_HEADER), len(content), _KEY_BYTES + 1)
    return {content[at : at + _KEY_BYTES]: bool(content[at + _KEY_BYTES]) for at in starts}
