"""What kind of place a host is, and whose name it bears."""

import re
from enum import StrEnum
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ubefilter.features.text import unmask
from ubefilter.features.traits.known_domains import Mark, marks
from ubefilter.message.domains import in_unicode, registered_domain

MAX_HOST_CHARS = 253
MIN_EDITED_CHARS = 7
"""Shorter names are often one letter apart by chance."""

# The names that lures borrow most. Any word of a display name is compared with these, and the
# whole name with the table's brands, many of which are ordinary words.
BRANDS = frozenset(
    """paypal amazon apple icloud itunes microsoft office365 outlook onedrive sharepoint google
    netflix spotify disney hulu facebook instagram whatsapp linkedin meta docusign dropbox
    wetransfer adobe dhl fedex ups usps dpd gls evri postnl postnord royalmail laposte colissimo
    chronopost correios correos auspost canadapost singpost norton mcafee geeksquad costco walmart
    lowes homedepot harborfreight kohls samsclub cvs walgreens aldi lidl tesco ikea temu shein ebay
    alibaba rakuten mercadolivre chasebank wellsfargo bankofamerica citibank capitalone
    americanexpress amex usaa navyfederal schwab hsbc barclays santander natwest lloyds sparkasse
    volksbank commerzbank postbank deutschebank rabobank bradesco itau caixa livelo bancodobrasil
    mastercard jcb smbc coinbase binance metamask ledger trustwallet trezor opensea irs hmrc aarp
    verizon xfinity tmobile vodafone telekom ionos cpanel godaddy marriott venmo zelle westernunion
    moneygram quickbooks""".split()
)
SURNAMES = frozenset("norton mcafee schwab marriott ledger".split())
"""Those of them that people are called too."""

_ADDRESS = re.compile(r"[\d.]+|0x\w+")
_SCHOOL = re.compile(r"(?:edu|ac|sch|k12)\b")
_GOVERNMENT = ("gov", "mil", "gov.uk", "gov.au", "gouv.fr", "gc.ca")
_PLACEHOLDERS = ("example.com", "example.net", "example.org")
WORD = re.compile("[a-z0-9]+")
_PLURAL_UPS = re.compile(r"(?<=[a-z]-)[Uu]ps\b")
_ALIKE_LETTERS = str.maketrans("01i5", "olls", "-")


class Kind(StrEnum):
    FAMOUS = "famous"
    KNOWN = "known"
    FREE_MAIL = "free-mail"
    HOSTING = "hosting"
    SHORTENER = "shortener"
    SCHOOL = "school"
    UNKNOWN = "unknown"
    ABUSED = "abused"
    """Unknown, and under a top-level domain that spam favours."""
    ADDRESS = "address"
    PLACEHOLDER = "placeholder"
    """A domain that RFC 2606 keeps for examples. It says nothing of anybody."""


REPUTABLE = frozenset({Kind.FAMOUS, Kind.KNOWN})


class Place(NamedTuple):
    domain: str
    kind: Kind

    @property
    def label(self) -> str:
        """`example` of `example.co.uk`."""
        return self.domain.partition(".")[0]


@lru_cache(maxsize=4096)
def place(host: str) -> Place:
    """`host` is in lower case, and has at most MAX_HOST_CHARS."""
    if _ADDRESS.fullmatch(host):
        return Place(host, Kind.ADDRESS)
    domain = registered_domain(host, private=False)
    return Place(domain, Kind.PLACEHOLDER if domain in _PLACEHOLDERS else _kind(host, domain))


def _kind(host: str, domain: str) -> Kind:
    found, suffix = marks(domain), domain.partition(".")[2]
    is_main = host in (domain, f"www.{domain}")
    if found & Mark.FREE_MAIL and host == domain:
        return Kind.FREE_MAIL
    service = found if is_main else found | marks(host) | marks(host.partition(".")[2])
    if service & Mark.SHORTENER:
        return Kind.SHORTENER
    # A hosting service's own site is not its customers'.
    if service & Mark.HOSTING and not (is_main and found & Mark.KNOWN):
        return Kind.HOSTING
    # Spam comes from many a student's stolen account, so a school's fame excuses nothing.
    if _SCHOOL.match(suffix):
        return Kind.SCHOOL
    if found & Mark.FAMOUS or suffix in _GOVERNMENT:
        return Kind.FAMOUS
    if found & Mark.KNOWN:
        return Kind.KNOWN
    return Kind.ABUSED if marks(f".{suffix}") & Mark.ABUSED else Kind.UNKNOWN


def brands_in(words: list[str]) -> set[str]:
    """Those of BRANDS that up to three neighbouring words spell."""
    pairs = [first + second for first, second in pairwise(words)]
    triples = [pair + third for pair, third in zip(pairs, words[2:], strict=False)]
    return {*words, *pairs, *triples} & BRANDS


def brands_named(text: str) -> set[str]:
    """Follow-ups and pop-ups are not from UPS."""
    return brands_in(WORD.findall(_PLURAL_UPS.sub("", text).lower()))


def is_listed_brand(name: str) -> bool:
    return bool(marks(f"@{name}") & Mark.BRAND)


def belongs_to(home: Place, brand: str) -> bool:
    if home.kind not in REPUTABLE:
        return False
    return brand in home.domain.replace("-", "") or bool(marks(f"{home.domain}@{brand}"))


def outline(label: str) -> str:
    """The same for labels that a reader would take for each other, such as acme and acrne."""
    letters = unmask(in_unicode(label)).translate(_ALIKE_LETTERS)
    return letters.replace("rn", "m").replace("vv", "w")


def near_outlines(label: str) -> set[str]:
    """Two labels share one of these if they look alike, or a letter is added, changed or moved."""
    whole = outline(label[:63])
    if len(whole) < MIN_EDITED_CHARS:
        return {whole} if len(whole) > 3 else set()
    return {whole, *one_shorter(whole)}


def one_shorter(text: str) -> set[str]:
    return {text[:at] + text[at + 1 :] for at in range(len(text))}
