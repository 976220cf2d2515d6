"""The running milter: who can reach it, and whether it serves what is configured."""

import shlex
from collections.abc import Iterator

from ubefilter.config.address import Address, InetAddress, is_local, parse_address
from ubefilter.doctor import probe
from ubefilter.doctor.accounts import Account
from ubefilter.doctor.finding import Check, Finding
from ubefilter.message.mail import Envelope
from ubefilter.policy.headers import SHADOW_STATUS, STATUS
from ubefilter.policy.judge import Judge
from ubefilter.policy.verdict import Action
from ubefilter.servers.milter_client import ask_milter

MILTER = Check("milter")
SOCKET = Check("socket")

_ENVELOPE = Envelope(recipients=(probe.RECIPIENT,), queue_id="doctor")
_RELOAD = probe.reload_remedy(MILTER)


def check_socket(address: Address) -> Iterator[Finding]:
    if isinstance(address, InetAddress):
        if not is_local(address):
            yield probe.open_to_others(SOCKET, address)
    elif (anyone := Account.stranger()).can_be_tried and address.path.is_socket():
        if anyone.obstacle(address.path, "w") is None:
            yield SOCKET.warning(
                f"every local user can connect to {address.path}.",
                "Set socket_group under [daemon] to the mail server's group, or close the folder "
                f"{shlex.quote(str(address.path.parent))} to others.",
            )
        else:
            yield SOCKET.ok(f"{address.path} is closed to other users.")


def check_milter(judge: Judge) -> Iterator[Finding]:
    address, gtube = parse_address(judge.config.milter.listen), probe.probe_message(is_spam=True)
    try:
        answer = marked = ask_milter(address, gtube, _ENVELOPE, probe.TIMEOUT_SECONDS)
        if answer.action is Action.REJECT:
            # Only a message that gets through is told the model's id.
            good = probe.probe_message(is_spam=False)
            marked = ask_milter(address, good, _ENVELOPE, probe.TIMEOUT_SECONDS)
    except OSError as error:
        yield probe.unreachable(MILTER, address, error)
        return
    found = f"GTUBE through {address} got the action {answer.action}"
    shadow_status = answer.header(SHADOW_STATUS)
    if bool(shadow_status) != judge.config.policy.shadow:
        mode = "is" if shadow_status else "is not"
        yield MILTER.failed(f"it {mode} in shadow mode, against this configuration.", _RELOAD)
        return
    if shadow_status:
        yield MILTER.ok(f"GTUBE through {address} was recorded in {SHADOW_STATUS}.")
    elif answer.action in (Action.ACCEPT, Action.DEFER):
        yield MILTER.failed(
            f"{found}, so spam is not being caught.",
            "Check that no other milter has the address, and see `journalctl -u ubefilter-milter`.",
        )
        return
    elif answer.action is (expected := judge.judge(gtube, _ENVELOPE).action):
        yield MILTER.ok(f"{found}.")
    else:
        yield MILTER.failed(f"{found}, where this configuration gives {expected}.", _RELOAD)
    served = probe.served_model(shadow_status or marked.header(STATUS) or "")
    if served and served != judge.model.id:
        yield probe.wrong_model(MILTER, served, judge.model.id)
