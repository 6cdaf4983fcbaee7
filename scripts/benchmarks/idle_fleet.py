"""For benchmarks: a real coordinator process on default Mosquitto, and clients that train nothing."""

import contextlib
import multiprocessing
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from coordinator.records import RoundRecord
from coordinator.run import create_run, pause_run, read_history, read_status, resume_run
from scripts.benchmarks.idle_clients import Behaviour, host
from shared.protocol.codec import deflate, encode
from shared.settings.schema import Settings
from shared.weights import Weights
from tests.brokers import Mosquitto

CLIENTS_A_PROCESS = 2500


@dataclass
class Cost:
    """What some processes used, from the end of the first round to the end of the last."""

    cpu_seconds: list[float]  # of each process
    seconds: float
    peak_megabytes: list[float]  # of each process, over its whole life


@dataclass
class Outcome:
    cost: Cost  # of the coordinator, then Mosquitto
    history: list[RoundRecord]
    acknowledged: set[tuple[int, str]]  # as the clients saw it: round and name


def measure(server: subprocess.Popen[str], closed: str, rounds: int, *others: int) -> Cost:
    """Follows the server's log, in which the pattern `closed` gives the number of each round that ends."""
    assert server.stderr
    processes, marks = [psutil.Process(pid) for pid in (server.pid, *others)], {}
    for line in server.stderr:
        if match := re.search(closed, line):
            marks[int(match[1])] = [*(sum(p.cpu_times()[:2]) for p in processes), time.monotonic()]
        if rounds in marks:
            *cpu_seconds, seconds = np.subtract(marks[rounds], marks[1])
            return Cost(cpu_seconds, seconds, [_peak_megabytes(process.pid) for process in processes])
    raise SystemExit(f"the server ended after {len(marks)} of {rounds} rounds")


def run_idle_fleet(settings: Settings, weights: Weights, clients: int, dropout: float = 0.0) -> Outcome:
    """Runs the fleet. A `dropout` share of turns ends with a broken link that outlasts the deadline."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    rng, federation = np.random.default_rng(0), settings.federation
    delta = {name: rng.normal(0, 1e-3, tensor.shape).astype(np.float32) for name, tensor in weights.items()}
    upload = encode(delta, federation.upload_bits)
    behaviour = Behaviour(
        deflate(upload) if federation.compress else upload, dropout, federation.deadline_seconds
    )
    with contextlib.ExitStack() as stack:
        run = Path(stack.enter_context(tempfile.TemporaryDirectory()), "run")
        create_run(run, settings, weights)
        pause_run(run)
        broker = stack.enter_context(Mosquitto(run.parent, "set_tcp_nodelay false"))  # as by default
        command = [sys.executable, "-m", "edgenavi", "coordinator", "serve", str(run), "--broker", broker.url]
        server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        stack.callback(server.kill)
        receipts = stack.enter_context(_clients(broker.url, clients, behaviour))
        threading.Thread(target=_resume_when_present, args=(run, clients), daemon=True).start()
        cost = measure(server, r"round (\d+) of \d+ closed", federation.rounds, broker.process.pid)
        return Outcome(cost, read_history(run), receipts)


def _resume_when_present(run: Path, clients: int) -> None:
    while sum(client.activity == "idle" for client in read_status(run).clients) < clients:
        time.sleep(0.5 + clients / 2000)
    resume_run(run)


def _peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


@contextlib.contextmanager
def _clients(url: str, count: int, behaviour: Behaviour) -> Iterator[set[tuple[int, str]]]:
    """Starts the clients, and yields a set that holds every acknowledgement once the context is left."""
    context, names = multiprocessing.get_context("spawn"), [f"robot{number:04}" for number in range(count)]
    acknowledged: set[tuple[int, str]] = set()
    receipts = context.SimpleQueue()
    hosts = [
        context.Process(
            target=host, args=(url, names[first : first + CLIENTS_A_PROCESS], behaviour, receipts)
        )
        for first in range(0, count, CLIENTS_A_PROCESS)
    ]
    collector = threading.Thread(target=lambda: acknowledged.update(iter(receipts.get, None)))
    for started in (*hosts, collector):
        started.start()
    try:
        yield acknowledged
        time.sleep(2)  # The last round's receipts are still on their way.
    finally:
        receipts.put(None)
        collector.join()
        for process in hosts:
            process.kill()
