"""Traits of where a message leads: its links, its QR codes and its attachments."""

import re
from collections.abc import Callable, Sequence

from ubefilter.features.traits.catalogue import Found
from ubefilter.features.traits.places import MAX_HOST_CHARS, REPUTABLE, Kind, Place, place
from ubefilter.message.attachments import name_ending
from ubefilter.message.mime import Message

MAX_LINKS = 100
MAX_HOSTS = 20
MAX_ATTACHMENTS = 10
MAX_PAGE_BYTES = 200_000
SCANT_CHARS = 200

_HOST = re.compile(rf"://(?:[^\s/@]{{0,100}}+@)?([\w.-]{{1,{MAX_HOST_CHARS}}})")
# Famous sites redirect to whatever a link names.
_ONWARD = re.compile(r"(?:=https?(?::|%3a)(?:/|%2f){2}|/amp/s/)([\w.-]{4,100})", re.IGNORECASE)
# Hosting companies name each customer's machine after its address.
_NAMED_BY_ADDRESS = re.compile(r"(?:[a-z0-9]{1,4}-)?\d{1,3}(?:[.-]\d{1,3}){3}\.")
_WRITTEN = re.compile(r"://[^\s<>\"]++")
_SHOWN_HOST = re.compile(r"\s*+(?:https?://|(?=www\.))([\w.-]{4,100}+)\S*+\s*+", re.IGNORECASE)
_ADDRESS_IN_LINK = re.compile(r"#[^\s/#@]{0,100}+@")
# Bulk mail services, whose links lead on to wherever their customer likes.
_CLICK_COUNTER = re.compile(
    r"(?:list-manage|klclick|cmail|createsend|mandrillapp|sendib[mt]|sparkpostmail|hubspotlinks"
    r"|mlsend|convertkit-mail|resend-clicks)\d*\.com"
    r"|(?:sendgrid|rs6|exct)\.net|awstrack\.me|mjt\.lu|pstmrk\.it"
)
_HARMLESS = frozenset({*REPUTABLE, Kind.FREE_MAIL})
_RISKY = (Kind.HOSTING, Kind.SHORTENER, Kind.ABUSED, Kind.ADDRESS)
_ENDINGS = {
    **dict.fromkeys("html htm shtml xhtml svg".split(), "attached-page"),
    **dict.fromkeys("zip rar 7z ace arj cab r00".split(), "attached-archive"),
    **dict.fromkeys(
        "exe scr com bat cmd js vbs wsf hta jar lnk iso img msi one docm xlsm".split(),
        "attached-program",
    ),
}
_DOCUMENTS = frozenset("pdf doc docx xls xlsx jpg jpeg png mp3 wav".split())
_ACTIVE = re.compile(rb"<script|type\s*+=\W{0,3}password|http-equiv\W{1,3}refresh", re.IGNORECASE)
_SIGNED_TYPES = {"pdf": "application/pdf", "jpg": "image/", "jpeg": "image/", "png": "image/"}


def targets(message: Message, text: Callable[[], str]) -> list[str]:
    """The distinct links that a reader could follow. Images are left out."""
    anchors, attached = message.anchors, message.attached
    found = [target for _, target in anchors if "://" in target]
    found = found or _WRITTEN.findall(text())
    return list(dict.fromkeys([*attached.qr_links[:5], *attached.links[:5], *found]))[:MAX_LINKS]


def hosts(links: Sequence[str]) -> list[str]:
    found = [_host(link, _HOST) for link in links]
    for link, host in zip(links[:5], found, strict=False):
        if (onward := _host(link, _ONWARD)) and host and place(host).kind in _HARMLESS:
            found.append(onward)
    return [host for host in dict.fromkeys(found) if "." in host][:MAX_HOSTS]


def _host(link: str, pattern: re.Pattern[str]) -> str:
    found = pattern.search(link, 0, 400)
    return found[1].lower().strip(".") if found else ""


def link_traits(
    found: Found, message: Message, links: list[str], link_hosts: list[str], home: Place, text: str
) -> None:
    if message.image_count >= 5:
        found["many-images"] = ""
    places = {each for each in map(_link_place, link_hosts) if not _says_nothing(each)}
    if not places:
        return
    domains, kinds = {each.domain for each in places}, {each.kind for each in places}
    goes_home = home.domain in domains and home.kind not in (Kind.FREE_MAIL, Kind.HOSTING)
    if kinds <= _HARMLESS:
        found["links-well-known"] = ""
    elif home.kind is not Kind.PLACEHOLDER and not goes_home:
        whose = "its sender's site" if home.domain else "a site proven to be its sender's"
        found["links-elsewhere"] = whose
    if goes_home:
        found["links-home" if home.kind in REPUTABLE else "links-obscure-home"] = ""
    elif kinds.isdisjoint(_HARMLESS):
        found["links-obscure"] = ""
    if len(domains) <= 3:
        for each in sorted(places):
            if each.kind in _RISKY and not (goes_home and each.domain == home.domain):
                found[f"link-{each.kind}"] = each.domain
    else:
        found["many-domains"] = ""
    if len(links) >= 8:
        found["many-links"] = ""
    if len(links) >= 16:
        found["very-many-links"] = ""
    if anchors := message.anchors:
        _anchor_traits(found, anchors, links, text)


def _link_place(host: str) -> Place:
    return Place(host, Kind.ADDRESS) if _NAMED_BY_ADDRESS.match(host) else place(host)


def _says_nothing(target: Place) -> bool:
    return target.kind is Kind.PLACEHOLDER or bool(_CLICK_COUNTER.fullmatch(target.domain))


def _anchor_traits(
    found: Found, anchors: list[tuple[str, str]], links: list[str], text: str
) -> None:
    if all(link.startswith("http:") for link in links):
        found["links-unencrypted"] = ""
    if len(text) < SCANT_CHARS:
        found["links-without-text"] = ""
    if len(links) > 5:
        return  # Newsletters count clicks, so their links seldom go where they say.
    if len(anchors) >= 2 * len(links) + 1:
        found["links-repeated"] = ""
    if any(_ADDRESS_IN_LINK.search(link) for link in links):
        found["link-with-address"] = ""
    for shown, target in anchors:
        if (claim := _SHOWN_HOST.fullmatch(shown)) and "." in (real := _host(target, _HOST)):
            said, goes = place(claim[1].lower().strip(".")), place(real)
            if said.domain != goes.domain and not (goes.kind in REPUTABLE or _says_nothing(goes)):
                found["link-text-differs"] = f"{said.domain}, but leads to {goes.domain}"


def attachment_traits(found: Found, message: Message, home: Place, text: str) -> None:
    """`text` is that of the body and of PDFs."""
    for each in message.attachments[:MAX_ATTACHMENTS]:
        if (ending := name_ending(each.file_name).strip()) in _ENDINGS:
            found[kind := _ENDINGS[ending]] = ending
            inner = name_ending(each.file_name.rstrip(". ").rpartition(".")[0])
            if inner in _DOCUMENTS and kind != "attached-archive":
                found["attached-in-disguise"] = f"like a .{inner}, but ends in .{ending}"
            if kind == "attached-page" and _ACTIVE.search(each.content(MAX_PAGE_BYTES)):
                found["attached-page-acts"] = ""
        elif claimed := _SIGNED_TYPES.get(ending):
            real = each.real_type
            if real and not real.startswith(claimed):
                found["attached-in-disguise"] = f".{ending}, but is of another type, {real}"
    attached = message.attached
    for trait, links in (("qr-code", attached.qr_links), ("pdf-link", attached.links)):
        for each_place in map(place, hosts(links[:MAX_LINKS])):
            is_home = each_place == home and home.kind is Kind.UNKNOWN
            if not is_home and each_place.kind not in REPUTABLE:
                found.setdefault(trait, each_place.domain)
    if attached.text and len(text) - len(attached.text) < SCANT_CHARS // 2:
        found["text-only-in-pdf"] = ""
