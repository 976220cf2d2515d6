"""What the judging of senders rests on: the resolver, relays, DNS lists and the site's history."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ubefilter.config.patterns import canonical_domain
from ubefilter.config.senders import MAX_LISTS, SendersSettings
from ubefilter.config.site import Config
from ubefilter.doctor.finding import Check, Finding, Level
from ubefilter.doctor.postconf import read_services
from ubefilter.errors import UbefilterError
from ubefilter.policy.matching import network_set
from ubefilter.policy.personal import Personal
from ubefilter.senders.dns_lists import ListFault, Zone, without_key, zones
from ubefilter.senders.known_lists import KNOWN_LISTS
from ubefilter.senders.mx_hosts import mx_hosts
from ubefilter.senders.resolver import DnsFailure, Resolver
from ubefilter.senders.results import opendkim_keeps_forgeries
from ubefilter.senders.standings import read_standings
from ubefilter.state.people import LivePeople

SENDERS = Check("senders")
RELAYS = Check("relays")
DNS_LIST = Check("dns list")
MORE_LISTS = Check("more lists")

MAX_DOMAINS = 20

_POSTFIX_DOMAINS = (
    "mydestination",
    "virtual_mailbox_domains",
    "virtual_alias_domains",
    "relay_domains",
)
_PUBLIC_DOMAIN = re.compile(r"(?!localhost\.)[a-z0-9-]+(\.[a-z0-9-]+)+")
_OWN_RESOLVER = (
    "Most lists refuse public and busy resolvers. Run your own, such as Unbound, and name it as "
    "resolver under [senders]; or remove the list."
)


def check_senders(config: Config, recipient: str | None = None) -> Iterator[Finding]:
    if problem := read_standings(config.state_dir).problem:
        yield SENDERS.warning(
            f"{problem} So no sender counts as a correspondent.",
            "Run doctor as root. If this stays, delete senders.table and run `ubefilter retrain`.",
        )
    if problem := Personal(config).table.current().problem:
        yield SENDERS.warning(
            f"{problem} So no user's mail follows that user's own corrections.",
            "Run doctor as root. If this stays, delete personal.table and run `ubefilter retrain`.",
        )
    if config.policy.trusted_authserv_ids and (path := opendkim_keeps_forgeries()):
        yield SENDERS.warning(
            f"under {path}, OpenDKIM leaves some forged results in place, so an SPF result "
            "below its own field is not believed.",
            "Add the line `RemoveARAll yes` there, and restart OpenDKIM and ubefilter.",
        )
    settings = config.senders
    if settings.relays:
        yield RELAYS.ok(f"the configuration names {', '.join(settings.relays)}.")
    if not (settings.asks_dns or settings.resolver):
        return
    resolver = Resolver(settings.resolver)
    yield (finding := _check_resolver(resolver))
    for zone in zones(settings):
        yield _probe(zone, resolver)
    if finding.level is not Level.FAILED:
        if settings.asks_dns:
            yield from _find_relays(config, recipient, resolver)
        yield from _suggest_lists(settings, resolver)


def _check_resolver(resolver: Resolver) -> Finding:
    servers = [
        f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in resolver.servers
    ]
    if not (dead := [server for server in servers if not _answers(Resolver(server))]):
        return SENDERS.ok("the resolver answers.")
    remedy = "Start it, or correct /etc/resolv.conf or resolver under [senders]."
    if dead != servers:
        text = f"the name server {', '.join(dead)} does not answer, which delays some mail."
        return SENDERS.warning(text, remedy)
    return SENDERS.failed(
        f"the resolver {', '.join(dead)} does not answer, so mail waits up to "
        f"{resolver.seconds:g} seconds and is judged on its content alone.",
        remedy,
    )


def _answers(resolver: Resolver) -> bool:
    with resolver.session() as session, suppress(DnsFailure):
        # Any answer will do, and a resolver gives this one without asking the world (RFC 6761).
        session.get("_dmarc.ubefilter.invalid", "TXT")
        return True
    return False


def _find_relays(config: Config, recipient: str | None, resolver: Resolver) -> Iterator[Finding]:
    if not (domains := _own_domains(config, recipient)):
        yield RELAYS.skipped(
            "the MX hosts of a recipient's domain count as relays, but no domain is known here.",
            "Give doctor --send-to with an address in the domain.",
        )
    trusted = network_set(config.policy.trusted_networks)
    named = network_set(config.senders.relays)
    for domain in domains:
        try:
            with resolver.session() as session:
                hosts = {
                    host: [*session.get(host, "A"), *session.get(host, "AAAA")]
                    for host in mx_hosts(domain, session)
                }
        except DnsFailure as error:
            yield RELAYS.warning(f"{error}, so the MX hosts of {domain} are not known.")
            continue
        shown = ", ".join(
            f"{host} ({', '.join(each) or 'no address'})" for host, each in hosts.items()
        )
        if not hosts:
            yield RELAYS.ok(f"{domain} has no MX host.")
            continue
        yield RELAYS.ok(f"the MX hosts of {domain} count as relays: {shown}.")
        for address in (address for each in hosts.values() for address in each):
            if trusted.find(address) and not named.find(address):
                yield RELAYS.warning(
                    f"the MX host {address} is in trusted_networks, so its mail is not filtered.",
                    "Add it to relays under [senders].",
                )


def _own_domains(config: Config, recipient: str | None) -> list[str]:
    """As far as they can be told. The daemons go by each message's recipients."""
    names = [recipient or "", *LivePeople(config).current().names]
    found = [name.strip("<> ").rpartition("@")[2] for name in names if "@" in name]
    found += config.proxy.domains
    found += [x.rpartition("@")[2] for each in config.policy.recipients for x in each.match]
    with suppress(UbefilterError):  # The check of Postfix reports that.
        for service in (read_services() or [])[:1]:
            lists = (service.settings.get(key, "") for key in _POSTFIX_DOMAINS)
            found += " ".join(lists).replace(",", " ").split()
    domains = dict.fromkeys(map(canonical_domain, found))
    return [each for each in domains if _PUBLIC_DOMAIN.fullmatch(each)][:MAX_DOMAINS]


def _suggest_lists(settings: SendersSettings, resolver: Resolver) -> Iterator[Finding]:
    in_use = [zone.known for zone in zones(settings)]
    others = [
        Zone(x.suggested, x.is_for_links) for x in KNOWN_LISTS if x.suggested and x not in in_use
    ]
    with ThreadPoolExecutor() as pool:
        findings = list(pool.map(lambda zone: _probe(zone, resolver), others))
    usable = [zone for zone, each in zip(others, findings, strict=True) if each.level is Level.OK]
    if unusable := [zone.title for zone in others if zone not in usable]:
        yield MORE_LISTS.skipped(f"this resolver cannot use {', '.join(unusable)}.")
    if usable:
        lines = ["Read each list's terms. To use them, put this under [senders]:"]
        for key, is_for_links in (("client_lists", False), ("link_lists", True)):
            if more := [zone.title for zone in usable if zone.is_for_links == is_for_links]:
                # Doctor's output gets pasted into tickets, so it shows no key either.
                kept = [without_key(entry) for entry in getattr(settings, key)]
                lines.append(f"{key} = {json.dumps([*kept, *more][:MAX_LISTS])}")
        text = f"this resolver can use {', '.join(zone.title for zone in usable)}."
        yield Finding(Level.OK, MORE_LISTS.name, text, "\n".join(lines))


def _probe(zone: Zone, resolver: Resolver) -> Finding:
    """RFC 5782, section 5: every list holds a test entry."""
    try:
        with resolver.session() as session:
            for subject in (zone.never_listed, *zone.always_listed):
                session.start(zone.name(subject), "A")
            if any(zone.answers(subject, session) for subject in zone.always_listed):
                return DNS_LIST.ok(f"{zone.title} lists its test entry, and not what it must not.")
    except (DnsFailure, ListFault) as error:
        return DNS_LIST.failed(f"{error}, so the list counts for nothing.", _OWN_RESOLVER)
    subjects = "domains" if zone.is_for_links else "addresses"
    return DNS_LIST.failed(
        f"{zone.title} does not list its test entry {zone.always_listed[-1]}, "
        "so it may list nothing.",
        f"Check its spelling, and that it is a list of {subjects}. {_OWN_RESOLVER}",
    )
