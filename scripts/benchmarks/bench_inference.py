"""One navigation step at batch 1 on one thread: a bundle beside the same model in eager torch.

    python -m scripts.benchmarks.bench_inference [--model RUN|STATE] [--data DIR]

Without --model the weights are untrained, which changes no timing of a step. With both options the float32
and int8 bundles are also scored. The variants take turns, and times are medians of CPU time.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from edge_client.agents import agent_for
from edge_client.agents.envdrop.config import EnvDropSettings, initial_weights
from edge_client.agents.envdrop.export import example_text, example_walk
from edge_client.agents.envdrop.features import Percept, Text
from edge_client.agents.envdrop.model import Model
from edge_client.agents.envdrop.runtime import EnvDropRuntime, Network
from edge_client.export.bundling import export_bundle
from edge_client.learning.tensors import as_tensors
from edge_client.runtime.bundle import Bundle
from edge_client.runtime.policy import Policy, Trip
from edge_client.runtime.running import Runner
from edgenavi.runs import read_model
from shared.navigation.observation import Candidate

WORDS, CANDIDATES, STEPS = 30, 4, 7  # about R2R's means
TURNS, WALKS = 60, 5

# The parent's clock stops at the first decision. Memory is the process's peak after a thousand more.
ROBOT = """
import pathlib, sys, time
import numpy
from edgenavi import Candidate, Policy
policy = Policy(sys.argv[1])
sight = {"features": numpy.zeros((36, policy.settings.features.width))}
for done in range(1001):
    policy.start("Walk past the sofa and stop in the kitchen.").step("a", [Candidate("b", 0, 0, 2)], **sight)
    if done == 0:
        print(time.process_time(), flush=True)
print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


class EagerNetwork:
    """The torch model behind the interface of the exported graphs."""

    def __init__(self, agent: Model) -> None:
        self.agent = agent

    def encode(self, text):
        return self.agent.encode(Text(*map(torch.from_numpy, text)))

    def step(self, memory, percept):
        decision = self.agent.step(*memory, Percept(*map(torch.from_numpy, percept)))
        return decision.logits[0].numpy(), (memory[0], decision.state)


def time_model(network, settings: EnvDropSettings) -> Callable[[], float]:
    """Returns a function that times the model's steps alone, from input arrays to logits."""
    random = np.random.default_rng(0)
    start = network.encode(example_text(settings, WORDS, random))
    percepts = list(example_walk(settings, [CANDIDATES] * STEPS, random))

    def walk() -> float:
        memory, began = start, time.process_time()
        for percept in percepts:
            _, memory = network.step(memory, percept)
        return time.process_time() - began

    return walk


def time_whole_step(network, policy: Policy, settings: EnvDropSettings) -> Callable[[], float]:
    """Returns a function that times `Trip.step`: the checks and geometry in numpy, and then the model."""
    views = np.random.default_rng(0).random((36, policy.settings.features.width), np.float32)
    ahead = [[Candidate(f"{n + 1}.{k}", k, 0.1, 2.0) for k in range(CANDIDATES)] for n in range(STEPS)]

    def walk() -> float:
        trip = Trip(EnvDropRuntime(settings, network).start("walk " * WORDS, 0.0), policy.view_encoder)
        began = time.process_time()
        for number, candidates in enumerate(ahead):
            trip.step(f"{number}.0", candidates, features=views)
        return time.process_time() - began

    return walk


@torch.inference_mode()
def compare_steps(agent: Model, bundles: dict[str, Bundle]) -> None:
    networks = {"torch": EagerNetwork(agent), **{name: Network(b.graphs) for name, b in bundles.items()}}
    policy = Policy(bundles["float32"])
    for label, walks in (
        ("model step", {name: time_model(each, agent.settings) for name, each in networks.items()}),
        (
            "whole step",
            {name: time_whole_step(each, policy, agent.settings) for name, each in networks.items()},
        ),
    ):
        turns = [
            {name: sum(walk() for _ in range(WALKS)) for name, walk in walks.items()} for _ in range(TURNS)
        ]
        cost = {name: statistics.median(turn[name] for turn in turns) / WALKS / STEPS for name in walks}
        cells = [f"{name} {cost[name] * 1e6:.0f} us ({cost['torch'] / cost[name]:.1f}x)" for name in walks]
        print(f"{label}: {', '.join(cells)}")


def start_robot(bundle: Path) -> tuple[float, float, float]:
    """Returns the seconds and CPU seconds until a new process has decided once, and its peak MB."""
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, "-c", ROBOT, bundle], stdout=subprocess.PIPE, text=True) as robot:
        cpu = float(robot.stdout.readline())
        return time.perf_counter() - began, cpu, int(robot.stdout.readline()) * 1024 / 1e6


def footprint(bundle: Path) -> str:
    seconds, cpu, memory = np.median([start_robot(bundle) for _ in range(5)], axis=0)
    size = sum(file.stat().st_size for file in bundle.iterdir()) / 1e6
    return f"{size:.2f} MB on disk, ready in {seconds:.2f} s ({cpu:.2f} CPU s), peak {memory:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", type=Path, metavar="RUN|STATE")
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--features", type=Path, metavar="FILE")
    options = parser.parse_args()
    settings, weights = (
        read_model(options.model)[:2]
        if options.model
        else (EnvDropSettings(), initial_weights(EnvDropSettings()))
    )
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name) for name in ("float32", "int8")}
        bundles = {
            name: export_bundle(settings, weights, out, name == "int8") for name, out in folders.items()
        }
        compare_steps(Model(agent_for(settings).settings, as_tensors(weights)), bundles)
        for name, folder in folders.items():
            print(f"{name}: {footprint(folder)}")
            if options.model and options.data:
                runner = Runner(folder, options.data, feature_file=options.features)
                for split in ("val_seen", "val_unseen"):
                    metrics = runner.run(runner.episodes(split)).metrics
                    print(f"{name}: {split} SR {metrics['sr']:.1f}, nDTW {metrics['ndtw']:.1f}")


if __name__ == "__main__":
    main()
