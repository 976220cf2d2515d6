"""What a folder's name says about the mail in it."""

import re
import unicodedata
from enum import StrEnum


class Role(StrEnum):
    JUNK = "Junk"
    TRASH = "Trash"
    SENT = "Sent"
    DRAFTS = "Drafts"


# The names that common servers and clients give these folders, in lower case, without spaces.
_NAMES = {
    Role.JUNK: "junk junkmail junkemail spam spammail spambox bulk bulkmail caughtspam"
    " probablyspam almostcertainlyspam quarantine spamverdacht indésirables courrierindésirable"
    " pourriel correonodeseado postaindesiderata lixoeletrônico ongewensteemail skräppost спам"
    " 垃圾邮件 迷惑メール",
    Role.TRASH: "trash bin deleted deleteditems deletedmessages expunged papierkorb gelöscht"
    " gelöschteelemente gelöschteobjekte corbeille élémentssupprimés papelera elementoseliminados"
    " cestino lixeira prullenbak verwijderdeitems papperskorg kosz корзина удаленные 已删除"
    " 已删除邮件 ゴミ箱 ごみ箱",
    Role.SENT: "sent sentmail sentitems sentmessages outbox unsentmessages gesendet"
    " gesendeteelemente gesendeteobjekte envoyés élémentsenvoyés messagesenvoyés enviados"
    " elementosenviados itensenviados inviata postainviata verzonden verzondenitems skickat wysłane"
    " отправленные 已发送 已发送邮件 送信済み 送信済みアイテム",
    Role.DRAFTS: "draft drafts templates postponed postponedmsgs entwürfe brouillons borradores"
    " bozze rascunhos concepten utkast черновики 草稿 草稿箱 下書き",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}

_STORAGE_SUFFIX = re.compile(r"(?:\.(?:mbox|mbx|sbd))?(?:\.(?:gz|bz2|xz|zst))?$", re.IGNORECASE)
_DOTTED_PATH = re.compile(r"\.|inbox\.|\[(?:gmail|google mail)\]\.", re.IGNORECASE)
_MODIFIED_UTF7 = re.compile(r"&([A-Za-z0-9+,]+)-")
_YEAR = re.compile(r"(?:19|20)\d\d(?:\d\d)?$")


def folder_roles(name: str) -> set[Role]:
    """The roles of a folder or mbox. In Maildir++, one name holds every level: `.INBOX.Junk`."""
    name = _STORAGE_SUFFIX.sub("", name, count=1)
    levels = name.split(".") if _DOTTED_PATH.match(name) else [name]
    return {_ROLES[key] for key in map(_key, levels) if key in _ROLES}


def _key(level: str) -> str:
    level = unicodedata.normalize("NFC", _MODIFIED_UTF7.sub(_decode, level)).lower()
    return _YEAR.sub("", re.sub(r"[-_ ]", "", level))


def _decode(shifted: re.Match[str]) -> str:
    """IMAP's spelling of other scripts (RFC 3501, section 5.1.3), which servers keep on disk."""
    return f"+{shifted[1].replace(',', '/')}-".encode().decode("utf-7", "replace")
