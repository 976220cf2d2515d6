"""Files that hold one message inside bookkeeping of their own: Apple's emlx, Dovecot's sdbox."""

import re

_EMLX_LENGTH = re.compile(rb"([0-9]{1,10}) *\r?\n(?=[!-9;-~]+:|From )")
_EMLX_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>([0-9]{1,20})</integer>")
_EMLX_DELETED = 2

# The file's header line, and the first message's, which ends in its size.
_DBOX = re.compile(rb"2 M[0-9a-f]+ C[0-9a-f]+[^\n]{0,100}\n\x01\x02N {1,16}([0-9A-Fa-f]{16})\n")
SDBOX_NAME = re.compile(r"u\.[0-9]+")

# Without one separator for both, doveadm refuses to copy from dbox to Maildir.
_EXPORT = (
    "export it with `doveadm -o namespace/inbox/separator=/ {}backup -u USER"
    " maildir:/srv/export/USER` (for Dovecot 2.4, see docs/mailboxes.md)"
)
_UNREADABLE = {
    b"Dovecot-LZ4": "compressed with LZ4, which is not supported; "
    + _EXPORT.format("-o plugin/zlib_save= "),
    b"CRYPTED\x03\x07": "encrypted by Dovecot; "
    + _EXPORT.format("-o plugin/mail_crypt_save_version=0 "),
}


class NotReadable(Exception):
    """A file gives no mail. The text says why, and what to do if anything can be done."""


def refuse_unreadable(head: bytes) -> None:
    for magic, reason in _UNREADABLE.items():
        if head.startswith(magic):
            raise NotReadable(reason)


def starts_emlx(head: bytes) -> bool:
    return _EMLX_LENGTH.match(head) is not None


def open_emlx(content: bytes) -> tuple[bytes, bool]:
    """The message, and whether the property list after it marks it as deleted."""
    length = _EMLX_LENGTH.match(content)
    assert length is not None
    end = length.end() + int(length[1])
    # The length is wrong in a file whose line ends were converted.
    if content.rstrip().endswith(b"</plist>") and (plist := content.rfind(b"<?xml")) != -1:
        end = plist
    flags = _EMLX_FLAGS.search(content, end)
    return content[length.end() : end], bool(flags and int(flags[1]) & _EMLX_DELETED)


def starts_sdbox(head: bytes, file_name: str) -> bool:
    """Raises for mdbox, whose files mix all folders and expunged mail: only its index knows."""
    if not _DBOX.match(head):
        return False
    if not SDBOX_NAME.fullmatch(file_name):
        raise NotReadable(
            "Dovecot's mdbox, whose files do not show the folder; " + _EXPORT.format("")
        )
    return True


def open_sdbox(content: bytes) -> bytes:
    """The message as it was saved, which may be compressed."""
    header = _DBOX.match(content)
    assert header is not None
    end = header.end() + int(header[1], 16)
    if content.find(b"\nX", end) != -1:
        raise NotReadable("Dovecot keeps its attachments elsewhere; " + _EXPORT.format(""))
    return content[header.end() : end]
