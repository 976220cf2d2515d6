"""The parent process of every daemon: it owns the socket, loads the model and takes signals."""

import os
import resource
import selectors
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from ubefilter.config.address import parse_address
from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.model.file import load_model
from ubefilter.model.locate import model_path
from ubefilter.policy.judge import Judge
from ubefilter.policy.log import log
from ubefilter.servers import memory
from ubefilter.servers.pool import Generation, Pool
from ubefilter.servers.sockets import listening
from ubefilter.servers.spam_rate import SpamRateWatch
from ubefilter.servers.status import Status
from ubefilter.servers.worker import Worker

TICK_SECONDS = 0.25

_TRIAL_MESSAGE = b"Subject: trial\nContent-Type: text/html\n\n<p>A trial of the model.</p>\n"


@dataclass(frozen=True, slots=True)
class FrontEnd:
    """What sets one daemon apart. Each call may raise UbefilterError to refuse a configuration."""

    name: str
    configure: Callable[[], Config]
    """Reads the configuration, at the start and on SIGHUP."""
    address: Callable[[Config], str]
    prepare: Callable[[Config], Callable[[Worker], None]]
    """Called before each generation of workers is forked; returns what each of them runs."""


def supervise(front_end: FrontEnd) -> None:
    """Serve until SIGTERM or SIGINT."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):  # a hardened unit forbids it, and sets the limit itself
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    _Supervisor(front_end).run()


class _Supervisor:
    def __init__(self, front_end: FrontEnd) -> None:
        self._front_end = front_end
        self._signals, self._wakeup = _signal_channel()
        # Unlike epoll, poll has no state in the kernel for a forked worker to share.
        self._selector = selectors.PollSelector()
        self._selector.register(self._signals, selectors.EVENT_READ, self._read_signals)
        self._hangup = self._terminate = False
        self._config = front_end.configure()
        self._seen_model = _fingerprint(self._config)

    def run(self) -> None:
        config = self._config
        generation = self._load(config)
        address = parse_address(self._front_end.address(config))
        with ExitStack() as sockets:
            listener = sockets.enter_context(listening(address, config.daemon))
            pool = Pool(listener, generation, self._close_in_worker)
            status = Status(pool, SpamRateWatch())
            if config.metrics.listen is not None:
                # Importing prometheus_client costs memory that most sites need not spend.
                from ubefilter.servers.metrics import MetricsEndpoint

                where = listening(parse_address(config.metrics.listen), config.daemon)
                MetricsEndpoint(sockets.enter_context(where), self._selector, status)
            del generation  # or the first model would stay in memory for good
            memory.freeze_heap()
            pool.reconcile()
            log(f"{self._front_end.name} ready on {address}: {_describe(pool.generation.judge)}")
            _notify("READY=1")
            while not self._terminate:
                self._step(status)
            _notify("STOPPING=1")
            log("stopping once the transactions in flight have finished")
            pool.stop()
        self._drain(pool)

    def _step(self, status: Status) -> None:
        for key, _ in self._selector.select(TICK_SECONDS):
            key.data()
        if self._terminate:
            return
        if self._hangup or _fingerprint(self._config) != self._seen_model:
            self._reload(status)
        status.pool.reconcile()
        status.spam_rate.update(status.pool.totals(), status.pool.generation.judge)

    def _drain(self, pool: Pool) -> None:
        while pool.draining:
            time.sleep(0.02)
            pool.reconcile()
        log("stopped")

    def _read_signals(self) -> None:
        received = self._signals.recv(4096)
        self._hangup |= signal.SIGHUP in received
        self._terminate |= signal.SIGTERM in received or signal.SIGINT in received

    def _reload(self, status: Status) -> None:
        """A new model alone does not bring in a configuration file that may be half edited."""
        asked, self._hangup = self._hangup, False
        _notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        if not asked:
            self._seen_model = _fingerprint(self._config)
        try:
            config = self._front_end.configure() if asked else self._config
            fingerprint = _fingerprint(config)
            if self._sockets(config) != self._sockets(self._config):
                raise UbefilterError("a socket's address, mode or group changes only on a restart.")
            generation = self._load(config)
        except Exception as error:
            status.failed_reloads += 1
            status.reload_failed = True
            cause = error if isinstance(error, UbefilterError) else repr(error)
            log(f"reload failed, so model {status.pool.generation.judge.model.id} stays: {cause}")
        else:
            self._config, self._seen_model = config, fingerprint
            status.reloads += 1
            status.reload_failed = False
            status.pool.replace(generation)
            log(f"reloaded: {_describe(generation.judge)}")
        _notify("READY=1")

    def _sockets(self, config: Config) -> object:
        address = parse_address(self._front_end.address(config))
        return address, config.daemon.mode, config.daemon.socket_group, config.metrics.listen

    def _load(self, config: Config) -> Generation:
        path = model_path(config)
        judge = Judge(load_model(path), config)
        # This also builds whatever is built on first use, here, where the workers will share it.
        if error := judge.judge(_TRIAL_MESSAGE).error:
            raise UbefilterError(f"{path} cannot score a message ({error}). Train it again.")
        return Generation(judge, self._front_end.prepare(config))

    def _close_in_worker(self) -> None:
        self._wakeup.close()
        for key in self._selector.get_map().values():
            if isinstance(key.fileobj, socket.socket):
                key.fileobj.close()


def _signal_channel() -> tuple[socket.socket, socket.socket]:
    """Each signal arrives as a byte on the first socket."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    return reader, writer


def _fingerprint(config: Config) -> object:
    """Changes when the model file is rewritten, or when another becomes the active one."""
    try:
        file = model_path(config).stat()
    except (OSError, UbefilterError):
        return None
    return file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns


def _describe(judge: Judge) -> str:
    reject = judge.choice.reject
    policy = judge.config.policy
    return (
        f"model={judge.model.id}{' (the starter)' if judge.model.is_starter else ''} "
        f"tag={judge.choice.tag.classifier} reject={reject.classifier if reject else 'never'} "
        f"workers={judge.config.daemon.workers}{' dry_run=true' if policy.dry_run else ''}"
        f"{' shadow=true' if policy.shadow else ''}"
    )


def _notify(state: str) -> None:
    """Tell systemd, if it is listening: sd_notify(3)."""
    if path := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.settimeout(1)
            systemd.sendto(state.encode(), "\0" + path[1:] if path[0] == "@" else path)
