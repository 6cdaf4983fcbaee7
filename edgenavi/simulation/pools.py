"""Where jobs run: in processes on this machine, or on the workers of a Dask cluster."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from edgenavi.simulation.worker import Job, run_job
from shared.errors import InputError, require_extra

_CONNECT_SECONDS = 20


class Pool(Protocol):
    """Jobs that still run when its context ends are stopped."""

    @property
    def size(self) -> int:
        """How many jobs to run side by side."""

    def start(self, job: Job, requests: Sequence[bytes]) -> list[Future[bytes]]:
        """Up to `size` requests all run at once; further ones wait for a place."""


def open_pool(cluster: str | None) -> AbstractContextManager[Pool]:
    return _cluster_pool(cluster) if cluster else _local_pool()


class _LocalPool:
    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # A client stays in its process, and a cohort falls unevenly on them. Spare ones keep the cores busy.
        self.size = 2 * cores if cores > 1 else 1
        self.threads, self.closed = ThreadPoolExecutor(self.size), threading.Event()

    def start(self, job: Job, requests: Sequence[bytes]) -> list[Future[bytes]]:
        return [self.threads.submit(run_job, job, request, self.closed.is_set) for request in requests]


@contextmanager
def _local_pool() -> Iterator[Pool]:
    pool = _LocalPool()
    try:
        yield pool
    finally:
        pool.closed.set()
        pool.threads.shutdown(cancel_futures=True)


class _ClusterPool:
    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        self._places = [worker for worker, threads in client.nthreads().items() for _ in range(threads)]
        self._started: list[object] = []  # Dask cancels a task once nobody holds its future
        self.size = len(self._places)
        if not self._places:
            raise InputError(f"--cluster {address}: it has no workers; start `dask worker {address}`")

    def start(self, job: Job, requests: Sequence[bytes]) -> list[Future[bytes]]:
        # Hosts of clients wait for each other, so no two may queue for one place.
        places = self._places if len(requests) <= self.size else [None] * len(requests)
        return [self._submit(job, request, place) for request, place in zip(requests, places, strict=False)]

    def _submit(self, job: Job, request: bytes, place: str | None) -> Future[bytes]:
        remote = self._client.submit(_run_on_worker, job, request, workers=place, pure=False)
        self._started.append(remote)
        local: Future[bytes] = Future()

        def pass_on(_: object) -> None:
            try:
                local.set_result(remote.result())
            except BaseException as error:
                local.set_exception(InputError(f"a job failed on the cluster: {error!r}"))

        remote.add_done_callback(pass_on)
        return local


@contextmanager
def _cluster_pool(address: str) -> Iterator[Pool]:
    require_extra("cluster", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--cluster {address}: no Dask scheduler answers there: {error}") from None
    with client:
        yield _ClusterPool(client, address)


def _run_on_worker(job: Job, request: bytes) -> bytes:
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    return run_job(job, request, is_cancelled=lambda: task.state == "cancelled")
