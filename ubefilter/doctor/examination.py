"""Every check, in the order in which one fault would cause the next."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ubefilter.config.address import UnixAddress, parse_address
from ubefilter.config.section import read_text
from ubefilter.config.site import Config, config_path, load_config
from ubefilter.doctor.dovecot import DOVECOT, check_dovecot
from ubefilter.doctor.files import CONFIGURATION, check_readable
from ubefilter.doctor.finding import Check, Finding
from ubefilter.doctor.history import HISTORY, check_history
from ubefilter.doctor.learning import LEARNING, check_learning
from ubefilter.doctor.milter import MILTER, SOCKET, check_milter, check_socket
from ubefilter.doctor.model import MODEL, check_model
from ubefilter.doctor.outbound import OUTBOUND, check_outbound
from ubefilter.doctor.policy import check_policy
from ubefilter.doctor.postconf import read_services
from ubefilter.doctor.postfix import (
    POSTFIX,
    check_delivery,
    check_milter_use,
    check_proxy_use,
    uses_milter,
)
from ubefilter.doctor.proxy import PROXY, check_proxy
from ubefilter.doctor.rspamd import RSPAMD, check_rspamd
from ubefilter.doctor.senders import SENDERS, check_senders
from ubefilter.doctor.spamd import SPAMD, check_spamd
from ubefilter.doctor.state import CORRECTIONS, STATE, check_drop_folder, check_state, check_store
from ubefilter.doctor.training import TRAINING, check_training
from ubefilter.dovecot.programs import program
from ubefilter.errors import UbefilterError
from ubefilter.model.file import load_model
from ubefilter.model.locate import model_path
from ubefilter.policy.judge import Judge
from ubefilter.policy.lists import AccessLists
from ubefilter.policy.rules import Rules

_ENABLED = "/etc/systemd/system/multi-user.target.wants/ubefilter-{}.service"


def examine(
    config_file: Path | None, recipient: str | None = None, dovecot_file: Path | None = None
) -> Iterator[Finding]:
    """Leaves no file changed. `recipient` is sent GTUBE, if the daemon is the proxy."""
    try:
        config_file = config_path(config_file)
        config = load_config(config_file)
        AccessLists(config)
        Rules(config.rules)
    except (UbefilterError, OSError) as error:
        yield CONFIGURATION.error(error, "Correct that, and run doctor again for the other checks.")
        return
    yield CONFIGURATION.ok(
        f"{config_file} is valid." if config_file else "there is no file, so the defaults apply."
    )
    yield from _guard(CONFIGURATION, check_readable(config, config_file))
    yield from check_policy(config.policy)
    judge = None
    try:
        judge = Judge(load_model(model_path(config)), config)
    except UbefilterError as error:
        yield MODEL.error(error, "Run `ubefilter models rollback`, or correct the key `model`.")
    else:
        yield from _guard(MODEL, check_model(judge))
    yield from _guard(STATE, check_state(config))
    yield from _guard(CORRECTIONS, check_store(config))
    yield from _guard(CORRECTIONS, check_drop_folder(config, config_file))
    yield from _guard(TRAINING, check_training(config), "Correct the keys under [training].")
    yield from _guard(LEARNING, check_learning(config))
    yield from _guard(HISTORY, check_history(config))
    yield from _guard(SENDERS, check_senders(config, recipient))
    yield from _guard(OUTBOUND, check_outbound(config))
    has_spamd, has_rspamd = (_has_daemon(name, config_file) for name in ("spamd", "rspamd"))
    has_milter = _has_milter(config, has_spamd or has_rspamd)
    if has_rspamd:
        yield from check_rspamd(judge) if judge else [RSPAMD.skipped("fix the model first.")]
    if has_spamd:
        yield from check_spamd(judge) if judge else [SPAMD.skipped("fix the model first.")]
    if has_milter:
        yield from _guard(SOCKET, check_socket(parse_address(config.milter.listen)))
        yield from check_milter(judge) if judge else [MILTER.skipped("fix the model first.")]
    if config.proxy.forward is not None:
        yield from _guard(PROXY, check_proxy(config, recipient), "Correct the keys under [proxy].")
    yield from _guard(POSTFIX, _check_postfix(config, has_milter), "See what `postfix check` says.")
    yield from _guard(DOVECOT, check_dovecot(config, dovecot_file), "See what `doveconf -n` says.")


def _guard(
    check: Check, findings: Iterator[Finding], remedy: str = "Check that path."
) -> Iterator[Finding]:
    """One check's fault must not keep the others from running."""
    try:
        yield from findings
    except (UbefilterError, OSError) as error:
        yield check.error(error, remedy)


def _has_daemon(name: str, config_file: Path | None) -> bool:
    """The default address is another filter's too, so an answer there is no sign of ours."""
    tables = tomllib.loads(read_text(config_file)) if config_file else {}
    return "listen" in tables.get(name, {}) or os.path.lexists(_ENABLED.format(name))


def _has_milter(config: Config, has_another: bool) -> bool:
    """The milter is the daemon unless another is configured; then only if there are signs of it."""
    if config.proxy.forward is None and not has_another:
        return True
    address = parse_address(config.milter.listen)
    # A path alone is no sign: one is the default, and deploy/install sets another for Postfix.
    if not isinstance(address, UnixAddress) or os.path.lexists(address.path):
        return True
    with suppress(UbefilterError, OSError):  # The check of Postfix reports that.
        return any(uses_milter(each, address) for each in read_services() or [])
    return False


def _check_postfix(config: Config, has_milter: bool) -> Iterator[Finding]:
    if (services := read_services()) is None:
        yield POSTFIX.skipped("it is not installed here.")
        return
    if has_milter:
        yield from check_milter_use(services, parse_address(config.milter.listen))
    if config.proxy.forward is not None:
        yield from check_proxy_use(services, config)
    if program("dovecot") and not config.policy.shadow:
        for service in [each for each in services if each.takes_outside_mail][:1]:
            yield from check_delivery(service)
