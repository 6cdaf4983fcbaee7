"""Runs a job in a process of its own, with JSON in and out.

The process ends as soon as its standard input closes, so it never outlives whoever started it.
"""

import gc
import os
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, get_type_hints

import msgspec
from msgspec import Raw, Struct

from edge_client.learning.allocator import keep_freed_memory
from shared.errors import EdgenaviError

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
POLL_SECONDS = 0.2
# With the parent's path, so that a folder named like one of our packages where it runs is not imported.
_MAIN = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import main; main()"


class _Reply(Struct):
    result: Raw = Raw(b"null")
    error: str = ""
    exit_code: int = 0


def run_job(job: str, request: bytes, is_cancelled: Callable[[], bool]) -> bytes:
    """The reply of the function named `module:function`, for `result_of`."""
    command = [sys.executable, "-c", _MAIN, job, *sys.path]
    with (
        ThreadPoolExecutor(1) as reader,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,  # Ctrl-C is for the parent, which then ends this.
        ) as process,
    ):
        assert process.stdin and process.stdout
        reply = reader.submit(process.stdout.read)
        with suppress(BrokenPipeError):
            process.stdin.write(request + b"\n")
            process.stdin.flush()
        try:
            while not wait([reply], POLL_SECONDS).done and not is_cancelled():
                pass
        finally:
            if not reply.done():
                process.kill()
    died = f"a worker process ended with code {process.returncode}; the same command goes on from there"
    return (not process.returncode and reply.result()) or msgspec.json.encode(_Reply(error=died, exit_code=1))


def result_of(reply: bytes, kind: Any) -> Any:
    """Raises the error that the job met, if any."""
    decoded = msgspec.json.decode(reply, type=_Reply)
    if decoded.exit_code:
        kinds = {error.exit_code: error for error in EdgenaviError.__subclasses__()}
        raise kinds.get(decoded.exit_code, EdgenaviError)(decoded.error)
    return msgspec.json.decode(decoded.result, type=kind)


def _do(name: str, request: bytes) -> object:
    keep_freed_memory()
    gc.disable()  # Collecting would add a quarter to the imports, whose objects all live to the end.
    job = pkgutil.resolve_name(name)
    gc.freeze()
    gc.enable()
    request_type = next(iter(get_type_hints(job).values()))
    return job(msgspec.json.decode(request, type=request_type))


def _end_with_the_parent() -> None:
    sys.stdin.buffer.read()
    os._exit(1)


def main() -> None:
    request, replies = sys.stdin.buffer.readline(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not get into the reply.
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    try:
        reply = _Reply(Raw(msgspec.json.encode(_do(sys.argv[1], request))))
    except (EdgenaviError, OSError) as error:
        reply = _Reply(error=str(error), exit_code=getattr(error, "exit_code", 1))
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    replies.write(msgspec.json.encode(reply))
    replies.flush()
    os._exit(0)  # After an error other clients' threads still run, and would hold the process.
