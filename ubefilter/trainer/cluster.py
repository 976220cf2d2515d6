"""Running the trainer's tasks on a Dask cluster, through joblib's backend."""

import pickle
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config

from ubefilter.config.training import TrainingSettings
from ubefilter.errors import UbefilterError
from ubefilter.trainer.workers import Workers

T = TypeVar("T")

VERSION = version("ubefilter")
CONNECT_SECONDS = 10
WORKER_SECONDS = 60
"""How long a cluster may have no worker."""


@contextmanager
def training_workers(settings: TrainingSettings) -> Iterator[Workers]:
    """The configured cluster, else this machine's processes."""
    if settings.scheduler is None:
        yield Workers(settings.jobs)
        return
    with _connect(settings.scheduler) as client:
        cluster = Cluster(client=client, address=settings.scheduler)
        cluster.check()
        yield cluster


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise UbefilterError(
            "a scheduler needs Dask, which is not installed.\n"
            "Install it with `pip install 'ubefilter[dask]'`, or train without a scheduler."
        ) from error
    try:
        return Client(address, timeout=CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except Exception as error:  # Dask has a different exception for each way to mistype it.
        raise UbefilterError(
            f"cannot reach a Dask scheduler at {address!r} ({error}).\n"
            "Give its address as tcp://HOST:PORT, and check that it is running."
        ) from error


@dataclass(frozen=True, slots=True, kw_only=True)
class Cluster(Workers):
    client: Any
    address: str

    def check(self) -> None:
        """The same code everywhere, or the model would not be the one that we would make."""
        try:
            self.client.wait_for_workers(1, timeout=WORKER_SECONDS)
            found = {
                self.client.run_on_scheduler(version, "ubefilter"),
                *self.client.run(version, "ubefilter").values(),
            }
        except TimeoutError as error:
            raise self._failure(f"it has had no worker for {WORKER_SECONDS} seconds") from error
        except PackageNotFoundError:
            found = set()
        if found != {VERSION}:
            raise self._failure(f"the scheduler and every worker need ubefilter {VERSION}")

    def run(self, function: Callable[..., T], arguments: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        tasks = list(arguments)
        # Each argument is sent once, as a task that the scheduler can run again. Scattered data
        # would be lost with the worker that holds it.
        distinct = {id(value): value for task in tasks for value in task}
        sent = {
            key: self.client.submit(pickle.loads, pickle.dumps(value), pure=False)
            for key, value in distinct.items()
        }
        calls = [delayed(function)(*(sent[id(value)] for value in task)) for task in tasks]
        # joblib waits for ever on a task that the cluster gave up, so it gets a thread to wait in.
        results: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=self._gather, args=(calls, results), daemon=True).start()
        for _ in calls:
            yield self._next(results)

    def _gather(self, calls: list[Any], results: SimpleQueue[Any]) -> None:
        try:
            with parallel_config(backend="dask", client=self.client) as config:
                # With one worker of one thread, joblib would run the tasks here instead.
                config["backend"].effective_n_jobs = lambda n_jobs: 2
                parallel = Parallel(return_as="generator", batch_size=1, pre_dispatch="all")
                for result in parallel(calls):
                    results.put(result)
        except BaseException as error:
            results.put(error)

    def _next(self, results: SimpleQueue[Any]) -> Any:
        deadline = time.monotonic() + WORKER_SECONDS
        while True:
            try:
                result = results.get(timeout=1)
            except Empty:
                result = Empty
            if result is not Empty and not isinstance(result, BaseException):
                return result
            if self._count_workers():
                deadline = time.monotonic() + WORKER_SECONDS
            if isinstance(result, BaseException):
                raise self._failure(f"a task failed ({result!r})") from result
            if any(each.status == "error" for each in list(self.client.futures.values())):
                raise self._failure("a task keeps killing its workers, which may lack memory")
            if time.monotonic() > deadline:
                raise self._failure(f"it has had no worker for {WORKER_SECONDS} seconds")

    def _count_workers(self) -> int:
        lost = self._failure("the connection to the scheduler was lost")
        futures = list(self.client.futures.values())
        if self.client.status != "running" or any(each.status == "cancelled" for each in futures):
            raise lost
        try:
            return len(self.client.nthreads())
        except (OSError, RuntimeError) as error:
            raise lost from error

    def _failure(self, cause: str) -> UbefilterError:
        return UbefilterError(
            f"cannot train on the Dask cluster at {self.address}: {cause}.\n"
            "Mend the cluster, or train without a scheduler."
        )
