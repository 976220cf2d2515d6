"""Traits of the header: whether the sender's name, address and recipient belong together."""

import re
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from ubefilter.features.text import has_disguised_letters, unmask
from ubefilter.features.traits.catalogue import Found
from ubefilter.features.traits.parties import Origin, Party
from ubefilter.features.traits.places import (
    BRANDS,
    MIN_EDITED_CHARS,
    REPUTABLE,
    SURNAMES,
    WORD,
    Kind,
    Place,
    belongs_to,
    brands_in,
    brands_named,
    is_listed_brand,
    near_outlines,
    one_shorter,
    outline,
)

MAX_NAME_CHARS = 200

ROLES = frozenset(
    """support admin administrator helpdesk desk service services security team department dept
    notification notifications notice alert alerts account accounts billing mail email webmail
    server mailbox it office center centre customer delivery rewards reward offer offers partner
    affiliate bank system postmaster noreply info payment cloud storage kundenservice kundendienst
    the com""".split()
)
_TITLES = frozenset("mr mrs ms miss barrister sir rev engr capt sgt madam mme".split())
_DAEMONS = ("mailer-daemon", "postmaster")
_DAEMON_WORDS = frozenset(
    """mail mailer daemon delivery system subsystem service postmaster internet microsoft outlook
    administrator""".split()
)
_AFFIXES = ROLES | frozenset("inc llc ltd corp co gmbh hr payroll secure portal login".split())
_LOOKS_LIKE = {outline(brand): brand for brand in BRANDS if len(brand) > 4}

_WORD_IN_ANY_CASE = re.compile("[A-Za-z0-9]+")
_RANDOM = re.compile(r"[bcdfghjklmnpqrstvwxz]{6}|[a-z]\d++[a-z]++\d")
_DIGIT = re.compile(r"\d")
_SYMBOL = re.compile(r"[^\w\s.,'\"()&@|:/+’®™\\-]|_")
_DOMAIN_IN_NAME = re.compile(r"(?<![\w-])[\w-]++\.(?:com|org|net|de)\b")
_UNDISCLOSED = re.compile("undisclosed|recipients", re.IGNORECASE)
_OBSCURE_ORIGINS = frozenset(
    f"from-{kind}" for kind in ("free-mail", "school", "hosting", "unknown", "abused", "unproven")
)
_ORIGINS = {
    Kind.FREE_MAIL: "comes from a free mailbox",
    Kind.HOSTING: "comes from a service where anyone can have a name",
    **dict.fromkeys((Kind.FAMOUS, Kind.KNOWN, Kind.SCHOOL), "comes from someone else's domain"),
}


class Author(NamedTuple):
    """All that From says by itself."""

    home: Place
    """Where the sender counts as being. A good name that is not proven counts as no name."""
    traits: Found
    origin: Origin


@lru_cache(maxsize=1024)
def author(sender: Party, is_unproven: bool) -> Author:
    words, home, found = _name_words(sender), sender.home, Found()
    if is_unproven and home.kind in (*REPUTABLE, Kind.SCHOOL):
        home = Place("", Kind.UNKNOWN)
    _sender_traits(found, sender, words, home)
    is_personal = 1 < len(words) < 5 and ROLES.isdisjoint(words)
    # Sorted, since "Keller, Maria" is "Maria Keller".
    name = crc32(" ".join(sorted(words)).encode()) if is_personal else 0
    source = sender.address if home.kind is Kind.FREE_MAIL else sender.home.domain
    hashed = crc32(source.encode(errors="replace"))
    return Author(home, found, Origin(name, hashed, sender.home.domain, home.kind))


def _name_words(sender: Party) -> list[str]:
    return WORD.findall(unmask(sender.name[:MAX_NAME_CHARS]).lower())


def _is_mail_system(sender: Party) -> bool:
    """Whether it is named as the sender of bounces is, which seldom goes with its domain."""
    if sender.mailbox not in _DAEMONS and (sender.host or _DAEMONS[0] not in sender.name.lower()):
        return False
    return _DAEMON_WORDS.issuperset(_name_words(sender))


def _sender_traits(found: Found, sender: Party, words: list[str], home: Place) -> None:
    if is_system := _is_mail_system(sender):
        found["from-mail-system"] = ""
    elif "." not in sender.host and (sender.name or not sender.host) and sender.mailbox != "root":
        found["from-malformed"] = ""
        home = Place("", Kind.UNKNOWN)
    if home.kind is Kind.PLACEHOLDER:
        return
    kind = {Kind.SHORTENER: Kind.KNOWN, Kind.ADDRESS: Kind.ABUSED}.get(home.kind, home.kind)
    is_doubted = home is not sender.home and bool(sender.home.domain)
    found["from-unproven" if is_doubted else f"from-{kind}"] = sender.home.domain
    if is_system:
        return
    host = sender.host if home.domain else ""
    is_named = _is_named(words, host, home.label)
    _name_traits(found, sender, home, words, is_named)
    if claimed := _claimed_brand(sender, words, home, is_named):
        trait, brand = claimed
        source = _ORIGINS.get(kind, "comes from a domain that few know")
        if is_doubted:
            source = f"nothing proves that it comes from {sender.home.domain}"
        found[trait] = f"{_as_written(brand, sender.name)}, but {source}"
    if kind not in REPUTABLE:
        _address_traits(found, sender, home)


def _is_named(words: list[str], host: str, label: str) -> bool:
    """Whether the domain bears the sender's name, or its initials."""
    letters = host.rpartition(".")[0].replace("-", "")
    if any(word in letters for word in words if len(word) > 2 and word not in ROLES):
        return True
    return len(label) > 1 and (label in words or label in "".join([word[0] for word in words]))


def _claimed_brand(
    sender: Party, words: list[str], home: Place, is_named: bool
) -> tuple[str, str] | None:
    """The trait and the brand, if the name is that of a brand whose domain this is not."""
    if brands := brands_named(unmask(sender.name[:MAX_NAME_CHARS])) - _surname(sender, words):
        is_own = any(belongs_to(home, brand) for brand in brands)
        return None if is_own or home.kind is Kind.FAMOUS else ("brand-in-name", min(brands))
    if is_named or home.kind in REPUTABLE:
        return None
    name = "".join([word for word in words if word not in ROLES])
    return ("company-in-name", name) if len(name) > 3 and is_listed_brand(name) else None


def _surname(sender: Party, words: list[str]) -> set[str]:
    """That of Emma Norton, whose mailbox is named after her."""
    given = words[-1:] if "," in sender.name else words[:1]
    if (
        not (1 < len(words) < 4 and ROLES.isdisjoint(words))
        or given[0] in BRANDS
        or len(given[0]) < 3
    ):
        return set()
    own = SURNAMES.intersection(words)
    letters = "".join(WORD.findall(sender.mailbox))
    is_hers = given[0] in letters or any(given[0][0] + each in letters for each in own)
    return set(own) if is_hers else set()


def _as_written(brand: str, name: str) -> str:
    """With the name's own capitals and spaces, and nothing else of the sender's choosing."""
    spaced = " ".join(_WORD_IN_ANY_CASE.findall(unmask(name[:MAX_NAME_CHARS])))
    places = [at for at, letter in enumerate(spaced) if letter != " "]
    start = spaced.replace(" ", "").lower().find(brand)
    if start < 0:
        return brand.title()
    return spaced[places[start] : places[start + len(brand) - 1] + 1]


def _name_traits(
    found: Found, sender: Party, home: Place, words: list[str], is_named: bool
) -> None:
    if not (name := sender.name[:MAX_NAME_CHARS]):
        return
    role = max((word for word in words if word in ROLES), key=len, default="")
    is_in_mailbox = any(word[:4] in sender.mailbox for word in words if len(word) > 2)
    is_obscure = home.kind not in REPUTABLE and home.kind is not Kind.FREE_MAIL
    if is_named:
        found["name-in-obscure-domain" if is_obscure else "name-in-domain"] = ""
    elif words:
        if home.kind is not Kind.FREE_MAIL:
            where = "its domain" if home.domain else "a domain proven to be its own"
            found["name-not-in-obscure-domain" if is_obscure else "name-not-in-domain"] = where
        elif not is_in_mailbox:
            found["name-not-in-mailbox"] = ""
        if role and home.kind not in REPUTABLE:
            found["name-of-role"] = role
        is_mailbox = len(words) > 1 and "".join(words) == "".join(WORD.findall(sender.mailbox))
        if is_obscure and is_mailbox:
            found["mailbox-is-name"] = ""
        other = _DOMAIN_IN_NAME.search(name.lower())
        if other and other[0] != sender.home.domain:
            found["domain-in-name"] = other[0]
    if is_in_mailbox and not role and 1 < len(words) < 4:
        found["name-in-mailbox"] = ""
    if words and words[0] in _TITLES:
        found["name-with-title"] = ""
    if name.isupper() and len(name) > 8 and name.isascii():
        found["name-in-capitals"] = ""
    if _SYMBOL.search(name):
        found["name-with-symbols"] = ""
    if has_disguised_letters(name):
        found["name-disguised"] = ""


def _address_traits(found: Found, sender: Party, home: Place) -> None:
    mailbox = sender.mailbox[:MAX_NAME_CHARS]
    if _DIGIT.search(mailbox):
        found["mailbox-with-digits"] = ""
    if len(mailbox) > 24 or _RANDOM.search(mailbox):
        found["mailbox-random"] = ""
    if home.kind is Kind.FREE_MAIL or not home.domain:
        return
    if _DIGIT.search(home.label):
        found["domain-with-digits"] = ""
    if _RANDOM.search(sender.host):
        found["domain-random"] = ""
    # A brand has its bare name under more suffixes than any list knows.
    if home.label in BRANDS:
        return
    parts = WORD.findall(sender.host.rpartition(".")[0])
    if brands := brands_in(parts):
        found["brand-in-domain"] = min(brands)
    elif outlines := _LOOKS_LIKE.keys() & map(outline, [*parts, home.label]):
        brand = _LOOKS_LIKE[min(outlines)]
        # A short word may differ from a brand by an i or an l and mean something else.
        is_by_chance = len(brand) < 6 and home.label.isascii() and home.label.isalpha()
        found["brand-in-domain" if is_by_chance else "domain-like-brand"] = brand


def subject_traits(found: Found, subject: str) -> None:
    """`found` has the traits of the author."""
    is_accused = "brand-in-name" in found or "company-in-name" in found
    if is_accused or "from-mail-system" in found or _OBSCURE_ORIGINS.isdisjoint(found):
        return
    if brands := brands_named(subject):
        found["brand-in-subject"] = min(brands)


def reply_traits(found: Found, sender: Party, home: Place, reply_to: Party) -> None:
    if home.kind is Kind.FAMOUS or reply_to.address == sender.address:
        return
    if reply_to.home.kind is Kind.FREE_MAIL:
        found["reply-to-free-mail"] = ""


def recipient_traits(found: Found, sender: Party, home: Place, to: Party, subject: str) -> None:
    if _UNDISCLOSED.search(to.name):
        found["to-undisclosed"] = ""
    elif to.host and to.address == sender.address:
        found["to-sender"] = ""
    own = to.home.domain
    if not own or own == sender.home.domain or "from-mail-system" in found:
        return
    if to.home.kind is not Kind.FREE_MAIL and _imitates(sender.home, to.home):
        found["domain-like-recipient"] = f"{sender.home.domain}, looks like {own}"
    if to.home.kind is Kind.PLACEHOLDER:
        return
    subject = subject.lower()
    if len(to.mailbox) > 3 and to.mailbox in subject and f"[{to.mailbox}" not in subject:
        found["recipient-in-subject"] = ""
    if to.home.kind is Kind.FREE_MAIL:
        return
    if own in sender.name.lower():
        found["name-of-recipient"] = own
    elif own in subject and home.kind not in REPUTABLE:
        found["recipient-in-subject"] = ""


@lru_cache(maxsize=1024)
def _imitates(sender: Place, own: Place) -> bool:
    if sender.kind in REPUTABLE or sender.kind is Kind.PLACEHOLDER:
        return False
    first, second = sender.label, own.label
    if first == second:
        # A site may well have its name under .de and .com, but hardly under .co and .com.
        return sender.kind is Kind.ABUSED or sender.domain in one_shorter(own.domain)
    if len(second) >= MIN_EDITED_CHARS and f"-{second}-" in f"-{first}-":
        return _AFFIXES.issuperset(WORD.findall(first.replace(second, "")))
    # Most pairs have few letters in common, which is quicker to see.
    if len(set(first) ^ set(second)) > 4 and not first.startswith("xn--"):
        return False
    return not near_outlines(first).isdisjoint(near_outlines(second))
