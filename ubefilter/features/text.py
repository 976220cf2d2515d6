"""Text reduced to one form, so that disguises of a word are the same word."""

import re
import unicodedata
from typing import Literal

# Format characters, fillers and selectors that take no room, and accents.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f\xad\u0300-\u036f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u1ab0-\u1aff\u1dc0-\u1dff\u200b-\u200f\u202a-\u202e\u2060-\u206f\u20d0-\u20ff\u2800\u3164"
    "\ufe00-\ufe0f\ufe20-\ufe2f\ufeff\uffa0\ufff9-\ufffb\U0001d173-\U0001d17a"
    "\U000e0000-\U000e0fff]+"
)
_LOOK_ALIKES = {
    "АВЕЅІЈКМНОРСТХУԌԚԜ": "ABESIJKMHOPCTXYGQW",  # Cyrillic
    "аеѕіјкорсухԁһӏԛԝѵ": "aesijkopcyxdhlqwv",
    "ΑΒΕΖΗΙΚΜΝΟΡΤΥΧαιοκνρυχ": "ABEZHIKMNOPTYXaiokvpux",  # Greek
    "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢɑɡıօսո": "abcdefghijklmnoprstuvwyzagioun",  # small capitals
}
_TO_LATIN = str.maketrans("".join(_LOOK_ALIKES), "".join(_LOOK_ALIKES.values()))
_ALIKE = f"[{''.join(_LOOK_ALIKES)}]"
_OWN_SCRIPT = "[\u0370-\u058f]"
# A run is taken even if the group then spares it. To fail there would try each of its tails.
_LOOK_ALIKE_RUN = re.compile(f"{_ALIKE}(?<!{_OWN_SCRIPT}.){_ALIKE}*+({_OWN_SCRIPT})?")
# A piece takes along the marks and Hangul vowels and finals that belong to its last letter.
_PIECE = re.compile(r".{1,60}[\W\u1160-\u11ff]{0,20}", re.DOTALL)


def unmask(text: str) -> str:
    """Without invisible characters, accents and look-alike forms. Letter case stays."""
    if text.isascii():
        return text
    text = _INVISIBLE.sub("", _normalise("NFKD", text))
    if text.isascii():
        return text
    # Only runs made wholly of look-alikes, so that real Russian and Greek words stay as they are.
    text = _LOOK_ALIKE_RUN.sub(lambda run: run[0] if run[1] else run[0].translate(_TO_LATIN), text)
    return _normalise("NFC", text)


def _normalise(form: Literal["NFC", "NFKD"], text: str) -> str:
    """In pieces, because sorting a run of combining marks is quadratic."""
    return "".join([unicodedata.normalize(form, piece) for piece in _PIECE.findall(text)])


def normalised_prefix(text: str, length: int) -> str:
    """The first `length` characters, unmasked and with single spaces.

    Padding does not use up the length: more is read until enough is left.
    """
    window = length + length // 2
    while True:
        result = " ".join(unmask(text[:window]).split())
        if len(result) > length or window >= len(text):
            return result[:length]
        window *= 4
