"""Where jobs run: in processes on this machine, or on the workers of a Dask cluster."""

import os
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar, get_type_hints

import msgspec

from edgenavi.experiments.simulation.worker import POLL_SECONDS, result_of, run_job
from shared.errors import InputError, require_extra

Request = TypeVar("Request")
Result = TypeVar("Result")
Slot = Callable[[str, bytes], bytes]  # runs one job at a time, like `run_job`

_CONNECT_SECONDS = 20


class Pool:
    def __init__(self, slots: Sequence[Slot], threads: ThreadPoolExecutor) -> None:
        self.size, self._threads = len(slots), threads
        self._free: SimpleQueue[Slot] = SimpleQueue()
        for slot in slots:
            self._free.put(slot)

    def start(self, job: Callable[[Request], Result], requests: Sequence[Request]) -> list[Future[Result]]:
        """`job` is a module's function, whose annotated types travel as JSON. Up to `size` run at once."""
        return [self._threads.submit(self._run, job, request) for request in requests]

    def _run(self, job: Callable[[Request], Result], request: Request) -> Result:
        slot = self._free.get()  # Hosts of clients wait for each other, so no two may queue for one slot.
        try:
            reply = slot(f"{job.__module__}:{job.__name__}", msgspec.json.encode(request))
        finally:
            self._free.put(slot)
        result: Result = result_of(reply, get_type_hints(job)["return"])
        return result


@contextmanager
def open_pool(cluster: str | None) -> Iterator[Pool]:
    """Jobs that still run when the context ends are stopped."""
    closed = threading.Event()
    with ExitStack() as stack:
        slots = _cluster_slots(cluster, closed, stack) if cluster else _local_slots(closed)
        threads = ThreadPoolExecutor(len(slots))
        stack.callback(threads.shutdown, cancel_futures=True)
        stack.callback(closed.set)
        yield Pool(slots, threads)


def _local_slots(closed: threading.Event) -> list[Slot]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A client stays in its process, and a cohort falls unevenly on them. Spare ones keep the cores busy.
    return [partial(run_job, is_cancelled=closed.is_set)] * (2 * cores if cores > 1 else 1)


def _cluster_slots(address: str, closed: threading.Event, stack: ExitStack) -> list[Slot]:
    require_extra("cluster", "distributed")
    from distributed import Client

    try:
        client = stack.enter_context(Client(address, timeout=_CONNECT_SECONDS, set_as_default=False))
    except (OSError, ValueError) as error:
        raise InputError(f"--cluster {address}: no Dask scheduler answers there: {error}") from None
    if not (workers := [worker for worker, threads in client.nthreads().items() for _ in range(threads)]):
        raise InputError(f"--cluster {address}: it has no workers; start `dask worker {address}`")
    return [partial(_submit, client, worker, closed) for worker in workers]


def _submit(client: Any, worker: str, closed: threading.Event, job: str, request: bytes) -> bytes:
    key = f"edgenavi-{secrets.token_hex(8)}"
    task = client.submit(_run_on_worker, key, job, request, key=key, workers=worker, allow_other_workers=True)
    while not task.done():
        if closed.wait(POLL_SECONDS):
            task.cancel()
            break
    try:
        return bytes(task.result())
    except BaseException as error:  # Dask's cancellation is no Exception
        raise InputError(f"a job failed on the cluster: {error!r}") from None


def _run_on_worker(key: str, job: str, request: bytes) -> bytes:
    """The scheduler forgets a task that is cancelled or whose client has died, but cannot interrupt it."""
    from distributed import get_client

    client = get_client()
    return run_job(job, request, lambda: not any(key in keys for keys in client.processing().values()))
