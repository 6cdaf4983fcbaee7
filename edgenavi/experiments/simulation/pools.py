"""Pools that run jobs in processes, on this machine or on the workers of a Dask cluster.

A job is a module's function with one argument. Each job gets a new process, and its argument and result
travel as JSON. That process ends as soon as its standard input closes, so it never outlives its parent.
"""

import gc
import os
import pkgutil
import secrets
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec import Raw, Struct

from edge_client.learning.allocator import keep_freed_memory
from shared.errors import BrokerError, EdgenaviError, InputError, MissingError, StorageError, require_extra

Request = TypeVar("Request")
Result = TypeVar("Result")
Slot = Callable[[str, bytes], bytes]  # runs one job at a time, like `_run_in_process`

_CONNECT_SECONDS = 20
_ERRORS = {error.exit_code: error for error in (InputError, MissingError, BrokerError, StorageError)}
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_POLL_SECONDS = 0.2
# The process takes its parent's import path, so that nothing in the working folder can shadow a package.
_MAIN = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import main; main()"


class _Reply(Struct):
    result: Raw = Raw(b"null")
    error: str = ""
    exit_code: int = 0


class Pool:
    def __init__(self, slots: Sequence[Slot], threads: ThreadPoolExecutor) -> None:
        self.size, self._threads = len(slots), threads
        self._free: SimpleQueue[Slot] = SimpleQueue()
        for slot in slots:
            self._free.put(slot)

    def start(self, job: Callable[[Request], Result], requests: Sequence[Request]) -> list[Future[Result]]:
        """Starts `job` once for each request, up to `size` at a time. Its annotations give the JSON types."""
        return [self._threads.submit(self._run, job, request) for request in requests]

    def _run(self, job: Callable[[Request], Result], request: Request) -> Result:
        slot = self._free.get()  # Hosts of clients wait for each other, so no two may queue for one slot.
        try:
            reply = slot(f"{job.__module__}:{job.__name__}", msgspec.json.encode(request))
        finally:
            self._free.put(slot)
        decoded = msgspec.json.decode(reply, type=_Reply)
        if decoded.exit_code:
            raise _ERRORS.get(decoded.exit_code, EdgenaviError)(decoded.error)
        result: Result = msgspec.json.decode(decoded.result, type=get_type_hints(job)["return"])
        return result


@contextmanager
def open_pool(cluster: str | None) -> Iterator[Pool]:
    """Yields a pool on the cluster, or else on this machine. Leaving the context stops its jobs."""
    closed = threading.Event()
    with ExitStack() as stack:
        slots = _cluster_slots(cluster, closed, stack) if cluster else _local_slots(closed)
        threads = ThreadPoolExecutor(len(slots))
        stack.callback(threads.shutdown, cancel_futures=True)
        stack.callback(closed.set)
        yield Pool(slots, threads)


def _local_slots(closed: threading.Event) -> list[Slot]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A client never changes process, so a cohort is spread unevenly. Extra processes keep the cores busy.
    return [partial(_run_in_process, is_cancelled=closed.is_set)] * (2 * cores if cores > 1 else 1)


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
        if closed.wait(_POLL_SECONDS):
            task.cancel()
            break
    try:
        return bytes(task.result())
    except BaseException as error:  # Dask's cancellation does not derive from Exception.
        raise InputError(f"a job failed on the cluster: {error!r}") from None


def _run_on_worker(key: str, job: str, request: bytes) -> bytes:
    """Runs a job on a Dask worker, for as long as the scheduler still lists its task.

    The scheduler forgets a task that is cancelled or whose client has died, but cannot interrupt it.
    """
    from distributed import get_client

    client = get_client()
    return _run_in_process(
        job, request, lambda: not any(key in keys for keys in client.processing().values())
    )


def _run_in_process(job: str, request: bytes, is_cancelled: Callable[[], bool]) -> bytes:
    """Runs the job named `module:function` in a new process, and returns its encoded `_Reply`."""
    command = [sys.executable, "-c", _MAIN, job, *sys.path]
    with (
        ThreadPoolExecutor(1) as reader,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,  # Ctrl-C reaches only the parent, which then ends this process.
        ) as process,
    ):
        assert process.stdin and process.stdout
        reply = reader.submit(process.stdout.read)
        with suppress(BrokenPipeError):
            process.stdin.write(request + b"\n")
            process.stdin.flush()
        try:
            while not wait([reply], _POLL_SECONDS).done and not is_cancelled():
                pass
        finally:
            if not reply.done():
                process.kill()
    died = f"a worker process ended with code {process.returncode}; run the same command again to resume"
    return (not process.returncode and reply.result()) or msgspec.json.encode(_Reply(error=died, exit_code=1))


def _call(name: str, request: bytes) -> object:
    keep_freed_memory()
    gc.disable()  # Collecting would slow the imports by a quarter, and their objects live to the end.
    job = pkgutil.resolve_name(name)
    gc.freeze()
    gc.enable()
    request_type = next(iter(get_type_hints(job).values()))
    return job(msgspec.json.decode(request, type=request_type))


def _end_with_the_parent() -> None:
    sys.stdin.buffer.read()
    os._exit(1)


def main() -> None:
    """Runs one job in this process, from a request on standard input to a reply on standard output."""
    request, replies = sys.stdin.buffer.readline(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not get into the reply.
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    try:
        reply = _Reply(Raw(msgspec.json.encode(_call(sys.argv[1], request))))
    except (EdgenaviError, OSError) as error:
        reply = _Reply(error=str(error), exit_code=getattr(error, "exit_code", 1))
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    replies.write(msgspec.json.encode(reply))
    replies.flush()
    os._exit(0)  # After an error other clients' threads still run, and would hold the process.
