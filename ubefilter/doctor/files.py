"""Whether the service can read what the configuration names."""

from collections.abc import Iterator
from pathlib import Path

from ubefilter.config.site import Config
from ubefilter.doctor.accounts import service_account
from ubefilter.doctor.finding import Check, Finding

CONFIGURATION = Check("configuration")


def check_readable(config: Config, config_file: Path | None) -> Iterator[Finding]:
    service = service_account(config)
    if service is None or not service.can_be_tried:
        return
    policy, proxy = config.policy, config.proxy
    lists = (*policy.allow_files, *policy.allow_unverified_files, *policy.deny_files)
    named = [config_file, config.model, *lists]
    if proxy.forward is not None:
        named += [proxy.tls_certificate, proxy.tls_key, proxy.forward_ca]
    for path in named:
        if path and path.exists() and (obstacle := service.obstacle(path, "r")):
            yield CONFIGURATION.failed(
                f"the service's user, {service.name}, cannot read {path}.",
                f"Give {service.name} access to {obstacle}, or move the file to /etc/ubefilter.",
            )
