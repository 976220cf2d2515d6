"""All the traits of one message."""

import re
from typing import NamedTuple

from ubefilter.features.content import Content
from ubefilter.features.text import has_disguised_letters
from ubefilter.features.tokenizers import Hashes
from ubefilter.features.traits import links
from ubefilter.features.traits.catalogue import Found
from ubefilter.features.traits.parties import Origin
from ubefilter.features.traits.sender import author, recipient_traits, reply_traits, subject_traits
from ubefilter.features.traits.wording import wording_traits

OPENING_CHARS = 400

_GREETED_ADDRESS = re.compile(r"\b(?:dear|hello|hi|hallo|ola|attention),? [^\s@]{1,64}+@")
_WELL_FORMED = {
    b"message-id": re.compile(rb"\s*+<[^\s<>]++>"),
    b"date": re.compile(rb"[^:]*?\d\s++[A-Za-z]{3,}\s++\d{2,4}\s++\d\d?:\d\d"),
}
_MAX_VALUE_BYTES = 300
_OF_A_REWRITTEN_FROM = frozenset(
    """name-not-in-domain name-not-in-obscure-domain name-of-role reply-to-free-mail
    to-sender""".split()
)
"""A list puts its own address in From, and the author's in Reply-To."""


class Profile(NamedTuple):
    traits: Found
    origin: Origin


def profile(content: Content, words: Hashes) -> Profile:
    """`words` are the tokens and pairs of the subject and the text."""
    message, subject, text = content.message, content.subject, content.text
    sender, recipient = content.sender, content.party(b"to")
    home, of_author, origin = author(sender, content.is_unproven)
    found = Found()
    if b"from" in content.first_fields:
        found.update(of_author)
        subject_traits(found, subject)
        reply_traits(found, sender, home, content.party(b"reply-to"))
        recipient_traits(found, sender, home, recipient, subject)
        if " via " in sender.name and b"list-id" in content.first_fields:
            found = {name: found[name] for name in found if name not in _OF_A_REWRITTEN_FROM}
    _header_traits(found, content)
    links.link_traits(found, message, content.targets, content.target_hosts, home, text)
    links.attachment_traits(found, message, home, text)
    wording_traits(found, words)
    if "@" in (opening := text[:OPENING_CHARS]) and _GREETED_ADDRESS.search(opening.lower()):
        found["greets-address"] = ""
    if message.pages and has_disguised_letters(message.pages[0].visible[:2000], at_least=5):
        found["text-disguised"] = ""
    return Profile(found, Origin(*origin[:-1], recipient.home.domain))


def _header_traits(found: Found, content: Content) -> None:
    message, subject, first = content.message, content.subject, content.first_fields
    for name, pattern in _WELL_FORMED.items():
        if name in first and not pattern.match(first[name], 0, _MAX_VALUE_BYTES):
            found["header-malformed"] = name.decode().title()
    subjects = [value for name, value in message.fields if name == b"subject"]
    if len(subjects) > 1 or sum(name == b"from" for name, _ in content.fields) > 1:
        found["header-malformed"] = "Subject" if len(subjects) > 1 else "From"
    if subject.isupper() and len(subject) > 8 and subject.isascii():
        found["subject-in-capitals"] = ""
    if subjects and (b"=?" in subjects[0] or not subjects[0].isascii()):
        if not subjects[0].isascii():
            found["subject-unencoded"] = ""
        if has_disguised_letters(message.header(b"subject")[:OPENING_CHARS]):
            found["subject-disguised"] = ""
