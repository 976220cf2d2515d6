"""A real proxy in a temporary folder, with a stand-in for the mailbox server behind it."""

import email
import smtplib
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.message import Message
from pathlib import Path

from aiosmtpd.controller import UnixSocketController
from aiosmtpd.smtp import Envelope

from ubefilter.config.address import UnixAddress, parse_address
from ubefilter.errors import UbefilterError
from ubefilter.servers.sockets import connect

_HOSTNAME = "demo.example"
_TIMEOUT_SECONDS = 60


class _Mailbox:
    def __init__(self) -> None:
        self.delivered: list[bytes] = []

    async def handle_DATA(self, _server: object, _session: object, envelope: Envelope) -> str:
        self.delivered.append(envelope.original_content or b"")
        return "250 2.0.0 Delivered"


class DemoProxy:
    def __init__(self, address: UnixAddress, mailbox: _Mailbox, pid: int) -> None:
        self.address, self.pid = address, pid
        self._mailbox = mailbox

    def send(self, raw: bytes, recipient: str) -> Message:
        """The message as it arrives behind the proxy."""
        with smtplib.SMTP(local_hostname=_HOSTNAME) as client:
            client.sock = connect(self.address, _TIMEOUT_SECONDS)
            client.getreply()
            lines = b"".join(line + b"\r\n" for line in raw.splitlines())
            client.sendmail("sender@example.net", [recipient], lines)
        return email.message_from_bytes(self._mailbox.delivered.pop())


@contextmanager
def running_proxy(cost_ratios: Mapping[str, float]) -> Iterator[DemoProxy]:
    """It serves the starter model, with a cost ratio for each recipient."""
    with tempfile.TemporaryDirectory(prefix="ubefilter-") as name:
        folder = Path(name)
        try:
            parse_address(f"unix:{folder}/out")
        except ValueError as error:
            raise UbefilterError(f"{error} Set TMPDIR to a shorter folder.") from error
        mailbox = _Mailbox()
        controller = UnixSocketController(
            mailbox, folder / "out", server_hostname=_HOSTNAME, ready_timeout=_TIMEOUT_SECONDS
        )
        controller.start()
        try:
            with _daemon(folder, cost_ratios) as pid:
                yield DemoProxy(UnixAddress(folder / "in"), mailbox, pid)
        finally:
            controller.stop()


@contextmanager
def _daemon(folder: Path, cost_ratios: Mapping[str, float]) -> Iterator[int]:
    # Its own file and an empty state directory keep the machine's configuration and models out.
    lines = ['state_dir = "state"', "[proxy]", "tag_only = true", f'hostname = "{_HOSTNAME}"']
    for recipient, ratio in cost_ratios.items():
        lines += ["[[policy.recipients]]", f'match = ["{recipient}"]', f"cost_ratio = {ratio}"]
    (config := folder / "demo.toml").write_text("\n".join(lines))
    command = [sys.executable, "-P", "-m", "ubefilter", "proxy", f"--config={config}"]
    command += [f"--listen=unix:{folder}/in", f"--forward=smtp+unix://{folder}/out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, errors="replace") as process:
        try:
            said = ""
            for said in process.stderr or ():
                if " ready on " in said:
                    yield process.pid
                    return
            raise UbefilterError(f"the proxy did not start: {said.removeprefix('error: ').strip()}")
        finally:
            process.terminate()
            process.communicate()
