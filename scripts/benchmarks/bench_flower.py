"""Measures a server's cost for a round of 12 idle clients and 5M parameters, beside Flower's. Linux only.

Our cost includes Mosquitto's, and we spool and commit every round to disk, while Flower keeps all in memory.
The first row has our default rule, and `x` is a multiple of that row. Our rule `mean` is Flower's FedAvg.

Run from the checkout: python -m scripts.benchmarks.bench_flower PYTHON_WITH_FLWR
"""

import argparse
import contextlib
import os
import subprocess
from pathlib import Path

import numpy as np

from scripts.benchmarks.idle_fleet import Cost, measure, run_idle_fleet
from shared.settings.choices import changed
from shared.settings.schema import Settings
from tests.brokers import free_port

CLIENTS, ROUNDS, TENSORS, SIDE = 12, 6, 20, 500


def ours(up: int, down: int, rule: str) -> Cost:
    choices = {"per_round": CLIENTS, "min_clients": CLIENTS, "rounds": ROUNDS}
    choices |= {"upload_bits": up, "download_bits": down, "aggregation": rule}
    settings = changed(Settings(), {f"federation.{key}": value for key, value in choices.items()})
    tensors = np.random.default_rng(0).standard_normal((TENSORS, SIDE, SIDE), np.float32)
    weights = {f"layer{number // 2}.weight{number % 2}": tensor for number, tensor in enumerate(tensors)}
    return run_idle_fleet(settings, weights, CLIENTS).cost


def flower(python: str, **environment: str) -> Cost:
    # One more round than is measured, so that the server is still there to be looked at.
    sizes = [str(size) for size in (free_port(), CLIENTS, ROUNDS + 1, TENSORS, SIDE)]
    with contextlib.ExitStack() as stack:

        def start(role: str, stderr: int) -> subprocess.Popen[str]:
            command = [python, str(Path(__file__).parent / "peers/flower.py"), role, *sizes]
            process = subprocess.Popen(command, stderr=stderr, text=True, env=os.environ | environment)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        server = start("server", subprocess.PIPE)
        assert server.stderr
        if not any("round 0 closed" in line for line in server.stderr):
            raise SystemExit(f"{python} could not start a Flower server; is flwr installed there?")
        for _ in range(CLIENTS):
            start("client", subprocess.DEVNULL)
        return measure(server, r"round (\d+) closed", ROUNDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python in which flwr is installed")
    python = parser.parse_args().python
    costs = {
        "edgenavi, clipped-mean": ours(4, 8, "clipped-mean"),
        "edgenavi, mean": ours(4, 8, "mean"),
        "edgenavi, mean at 32 bits": ours(32, 32, "mean"),
        "Flower": flower(python),
        "Flower, MALLOC_ARENA_MAX=2": flower(python, MALLOC_ARENA_MAX="2"),
    }
    first = next(iter(costs.values()))
    print(f"{'server':34}  CPU s a round      x  peak MB      x  broker's CPU s")
    for name, cost in costs.items():
        cpu, memory = sum(cost.cpu_seconds), sum(cost.peak_megabytes)
        ratios = cpu / sum(first.cpu_seconds), memory / sum(first.peak_megabytes)
        row = f"{name:34}  {cpu / (ROUNDS - 1):13.2f}  {ratios[0]:5.1f}  {memory:7.0f}  {ratios[1]:5.1f}"
        print(f"{row}  {sum(cost.cpu_seconds[1:]) / (ROUNDS - 1):14.2f}")


if __name__ == "__main__":
    main()
