"""The one thread that judges a worker's messages.

libmilter moves a connection from thread to thread, and pymilter carries one Python thread state
along with it. Native code that asks Python for the current thread's state then deadlocks, so
parsing and scoring never run inside a callback.
"""

import time
from queue import SimpleQueue

from ubefilter.message.mail import Envelope
from ubefilter.policy.verdict import Verdict
from ubefilter.servers.worker import Worker


class Scorer:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._jobs: SimpleQueue[tuple[bytes | Verdict, Envelope, float, SimpleQueue[Verdict]]]
        self._jobs = SimpleQueue()

    def decide(self, message: bytes | Verdict, envelope: Envelope) -> Verdict:
        """Judge a message, or take the verdict already reached on one; record it either way."""
        answer: SimpleQueue[Verdict] = SimpleQueue()
        self._jobs.put((message, envelope, time.perf_counter(), answer))
        return answer.get()

    def run(self) -> None:
        while True:
            self._answer(*self._jobs.get())

    def _answer(
        self,
        message: bytes | Verdict,
        envelope: Envelope,
        start: float,
        answer: SimpleQueue[Verdict],
    ) -> None:
        worker = self._worker
        verdict = message if isinstance(message, Verdict) else worker.judge.judge(message, envelope)
        worker.record(verdict, envelope, time.perf_counter() - start)
        answer.put(verdict)
