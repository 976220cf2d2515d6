"""Whether Postfix hands its mail to the daemon, and in a way that loses none."""

from collections.abc import Iterator
from pathlib import Path

from ubefilter.config.address import Address, UnixAddress, parse_address
from ubefilter.config.site import Config
from ubefilter.doctor.accounts import Account
from ubefilter.doctor.finding import Check, Finding
from ubefilter.doctor.postconf import Service, milters

POSTFIX = Check("postfix")
DELIVERY = Check("delivery")

_RELOAD = "Then run `postfix reload`."
_LOCAL_DELIVERY = (
    "mailbox_command",
    "mailbox_command_maps",
    "mailbox_transport",
    "mailbox_transport_maps",
)


def check_milter_use(services: list[Service], address: Address) -> Iterator[Finding]:
    listeners = [service for service in services if service.program == "smtpd"]
    if not listeners:
        yield POSTFIX.skipped("it takes no mail over SMTP, so it has no use for a milter.")
        return
    users = [each for each in listeners if uses_milter(each, address)]
    others = [each for each in listeners if each not in users]
    for service in [each for each in others if each.takes_outside_mail] if users else others[:1]:
        yield _not_used(service, address)
    for service in users:
        problems = [*_check_options(service, address), *_check_access(service, address)]
        yield from problems or [POSTFIX.ok(f"{service.name} passes mail to the milter.")]
    if any(_own_settings(each, address, "non_smtpd_milters") is not None for each in services):
        yield POSTFIX.warning(
            "local mail is filtered too, and a rejection of it is a bounce.",
            f"Take ubefilter out of non_smtpd_milters. {_RELOAD}",
        )


def uses_milter(service: Service, address: Address) -> bool:
    return service.program == "smtpd" and _own_settings(service, address) is not None


def _own_settings(
    service: Service, address: Address, key: str = "smtpd_milters"
) -> dict[str, str] | None:
    listed = milters(service, key).items()
    return next((own for endpoint, own in listed if service.reaches(endpoint, address)), None)


def _not_used(service: Service, address: Address) -> Finding:
    text, move, endpoint = f"{service.name} does not pass mail to {address}.", "", str(address)
    if isinstance(address, UnixAddress):
        if service.chroot and endpoint in milters(service, "smtpd_milters"):
            text = f"{service.name} runs in a chroot, where it cannot see {address.path}."
        if address.path.is_relative_to(service.queue):
            endpoint = f"unix:{address.path.relative_to(service.queue)}"
        elif service.chroot:
            endpoint = "unix:ubefilter/milter.sock"
            move = (
                f'Set listen = "unix:{service.queue}/ubefilter/milter.sock" under [milter], and '
                "restart it; deploy/install makes that folder. "
            )
    return POSTFIX.failed(
        text,
        f"{move}Put {{ {endpoint}, default_action=accept }} in smtpd_milters, in main.cf or "
        f"where master.cf overrides it. {_RELOAD}",
    )


def _check_options(service: Service, address: Address) -> Iterator[Finding]:
    own, settings = _own_settings(service, address) or {}, service.settings
    action = own.get("default_action", settings["milter_default_action"]).lower()
    if action not in ("accept", "tempfail"):
        yield POSTFIX.failed(
            f"while the milter is down, {service.name} gives all mail the action {action}.",
            f"Set the milter's default action to accept or tempfail. {_RELOAD}",
        )
    if own.get("protocol", settings["milter_protocol"]).split(",")[0].split()[:1] != ["6"]:
        yield POSTFIX.warning(
            f"{service.name} speaks an old milter protocol, which is slower.",
            f"Set milter_protocol = 6. {_RELOAD}",
        )
    if "no_milters" in settings["receive_override_options"] and service.takes_outside_mail:
        yield POSTFIX.failed(
            f"{service.name} has milters turned off.",
            f"Take no_milters out of its receive_override_options. {_RELOAD}",
        )
    if settings["smtpd_proxy_filter"]:
        yield POSTFIX.failed(
            f"{service.name} has an smtpd_proxy_filter, so milters do not see its messages.",
            f"Put the milter on the listener that this filter sends mail back to. {_RELOAD}",
        )
    if "auth_authen" not in settings["milter_mail_macros"]:
        yield POSTFIX.warning(
            f"{service.name} does not say who has logged in, so your users' mail is tagged.",
            f"Add {{auth_authen}} to milter_mail_macros. {_RELOAD}",
        )


def _check_access(service: Service, address: Address) -> Iterator[Finding]:
    if not isinstance(address, UnixAddress) or not address.path.is_socket():
        return
    owner = Account.find(service.settings["mail_owner"])
    if owner is None or not owner.can_be_tried:
        yield POSTFIX.skipped("its access to the socket was not tried.", "Run doctor as root.")
    elif obstacle := owner.obstacle(address.path, "w", service.queue):
        yield POSTFIX.failed(
            f"the user {owner.name} cannot connect to the milter: {obstacle} is closed to it.",
            _access_remedy(obstacle, owner),
        )


def _access_remedy(obstacle: Path, owner: Account) -> str:
    if obstacle.is_dir():
        return f"Let the group {owner.name} enter it: chgrp {owner.name}, and chmod g+x."
    return (
        f'Under [daemon], remove socket_mode or set it to "0660" with socket_group = '
        f'"{owner.name}". Then restart the milter.'
    )


def check_delivery(service: Service) -> Iterator[Finding]:
    """For a site with Dovecot, which files only the spam that it delivers itself."""
    settings = service.settings
    if settings["virtual_mailbox_domains"]:
        key, is_own = "virtual_transport", settings["virtual_transport"] == "virtual"
    else:
        key, is_own = "mailbox_transport", settings["local_transport"].startswith("local:")
        is_own = is_own and not any(settings[each] for each in _LOCAL_DELIVERY)
    if is_own and not settings["transport_maps"]:
        yield DELIVERY.warning(
            "Postfix writes mail into mailboxes itself, so Dovecot cannot file spam into Junk.",
            f"Set {key} in main.cf to Dovecot's LMTP socket. {_RELOAD}",
        )


def check_proxy_use(services: list[Service], config: Config) -> Iterator[Finding]:
    address, findings = parse_address(config.proxy.listen), []
    for service in (each for each in services if each.program == "smtpd"):
        transport, _, hop = service.settings["content_filter"].partition(":")
        if service.reaches(service.settings["smtpd_proxy_filter"], address):
            findings.append(POSTFIX.ok(f"{service.name} passes mail to the proxy before queueing."))
        elif service.reaches(hop, address):
            by_lmtp = any(s.name == f"{transport}/unix" and s.program == "lmtp" for s in services)
            problems = list(_check_after_queue(service, config, by_lmtp))
            findings += problems or [POSTFIX.ok(f"{service.name} has the proxy as content_filter.")]
    yield from findings or [
        POSTFIX.skipped(
            f"no smtpd_proxy_filter or content_filter names {address}. That is right if the proxy "
            "stands before Postfix, or between it and the mailbox server."
        )
    ]


def _check_after_queue(service: Service, config: Config, by_lmtp: bool) -> Iterator[Finding]:
    if not (config.proxy.tag_only or by_lmtp):
        yield POSTFIX.failed(
            f"{service.name} queues mail before the proxy sees it, so a rejection would be "
            "bounced to a forged sender.",
            "Set tag_only = true under [proxy], and reload it.",
        )
    if not 0 < int(service.settings["message_size_limit"] or 0) < config.limits.message_bytes:
        yield POSTFIX.failed(
            f"{service.name} accepts messages that are too large for the proxy, and would bounce.",
            "Keep message_bytes under [limits] above Postfix's message_size_limit, which must "
            "not be 0.",
        )
