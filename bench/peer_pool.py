"""Runs the peers in worker processes.

All the workers compile at once. Then they time in turn, each the jobs that it compiled and still
holds. A peer that crashes or hangs costs its own time and a new worker, and nothing else.
"""

from __future__ import annotations

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any

import torch
from bundles import CORES
from jobs import Job
from pages import Row

MOST_WORKERS = 14
MOST_SECONDS = 120  # for one request
# A peer may round each of its additions, as eager PyTorch does, but in another order.
MOST_TIMES_EAGER_ERROR = 2


class PeerError(Exception):
    pass


def _serve(connection: Connection) -> None:
    """Answers each request for a function of peers.py with (value, error, whether it lives on)."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # else each worker starts a pool of its own
    import peers  # only here, so that a run without peers needs no Triton

    torch.set_num_threads(1)
    while True:
        function, args = connection.recv()
        try:
            connection.send((getattr(peers, function)(*args), None, True))
        except Exception as error:
            first_line = str(error).strip().partition("\n")[0]
            connection.send((None, f"{type(error).__name__}: {first_line}", _has_its_gpu()))


def _has_its_gpu() -> bool:
    try:
        torch.cuda.synchronize()
    except RuntimeError:  # after a fault in a kernel, every later call fails
        return False
    return True


class Worker:
    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        context = get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,))
        self._process.start()
        theirs.close()

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def ask(self, function: str, *args: object) -> Any:
        value, error, lives = None, f"it took over {MOST_SECONDS} s", False
        try:
            self._connection.send((function, args))
            if self._connection.poll(MOST_SECONDS):
                value, error, lives = self._connection.recv()
        except (EOFError, OSError):
            error = "its process ended"
        if not lives:
            self.stop()
            self._start()
        if error:
            raise PeerError(error)
        return value

    def release(self) -> None:
        with suppress(PeerError):  # the new worker holds nothing
            self.ask("release")


class PeerPool:
    def __init__(self, job_count: int) -> None:
        self._workers = [Worker() for _ in range(min(job_count, CORES, MOST_WORKERS))]
        self._owners: dict[Job, Worker] = {}

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def compile(self, bytes_of: dict[Job, int]) -> None:
        """Takes the largest jobs first, as many at once as fit the GPU's memory."""
        waiting = sorted(bytes_of, key=bytes_of.__getitem__, reverse=True)
        room = 0.75 * torch.cuda.mem_get_info()[0]
        running: set[Job] = set()
        changed = threading.Condition()

        def take() -> Job | None:
            with changed:
                while waiting:
                    free = room - sum(bytes_of[job] for job in running) if running else math.inf
                    if job := next((job for job in waiting if bytes_of[job] <= free), None):
                        waiting.remove(job)
                        running.add(job)
                        return job
                    changed.wait()
            return None

        def work(worker: Worker) -> None:
            while job := take():
                self._owners[job] = worker
                with suppress(PeerError):  # measure meets it again, and reports it
                    worker.ask("compile_peers", job)
                worker.release()
                with changed:
                    running.remove(job)
                    changed.notify_all()

        with ThreadPoolExecutor(MOST_WORKERS) as threads:
            list(threads.map(work, self._workers))

    def measure(self, job: Job) -> Row:
        """The fields of a row that its peers fill."""
        worker = self._owners.get(job, self._workers[0])
        errors: dict[str, float] = {}
        times, repeats, failures = {}, {}, {}
        try:
            keys = worker.ask("keys_of", job)
        except PeerError as error:
            keys, failures["all"] = [], str(error)
        for key in keys:
            # Eager PyTorch defines the result, so its own error is only recorded.
            eager_error = math.inf if key == "eager" else errors.get("eager", 1)
            most_error = MOST_TIMES_EAGER_ERROR * max(eager_error, 1)
            try:
                times[key], errors[key], repeats[key] = worker.ask(
                    "measure_peer", job, key, most_error
                )
            except PeerError as error:
                failures[key] = str(error)
        worker.release()
        return times | {"peer_errors": errors, "peer_repeats": repeats, "peer_failures": failures}
