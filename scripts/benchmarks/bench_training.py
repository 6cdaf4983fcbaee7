"""Training on one thread: beside FedVLN, with and without personalization, and on ten times the episodes.

    python -m scripts.benchmarks.bench_training --data DIR [--fedvln CHECKOUT --mattersim FOLDER]

CHECKOUT is eric-ai-lab/FedVLN, which needs networkx. FOLDER holds a MatterSim module with the current API.
Each side has a process of its own, and they take turns batch by batch on the same episodes, features, loss
and step limit. Both optimizers step at a rate of 0, so the weights stay untrained.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import torch

from edge_client.agents.envdrop.config import EnvDropSettings, initial_weights
from edge_client.learning.allocator import keep_freed_memory
from edge_client.local_trainer import LocalTrainer
from edge_client.turn import PersonalState, Trained, Turn
from scripts.benchmarks.peers.workload import BATCH, BatchCost, Workload
from shared.navigation.episode import Episode
from shared.settings.choices import changed
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.source import load_house

ROOT = Path(__file__).resolve().parents[2]
SIZES = {"paper": (512, 256, 2048), "small": (128, 64, 128)}  # hidden, word and feature widths
EPOCHS = {"paper": 1, "small": 2}
PARTS = (*SIZES, "personal", "scaling")
ROBOTS = 6


@contextmanager
def side_process(
    name: str, workload: Workload, scratch: Path, paths: Sequence[Path]
) -> Iterator[Callable[[], BatchCost]]:
    """Yields a function that has this side train one batch."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, *paths]))}
    command = [sys.executable, "-B", "-m", f"scripts.benchmarks.peers.{name}", json.dumps(workload)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=scratch, env=environment, text=True, **pipes) as process:

        def train_batch() -> BatchCost:
            print(file=process.stdin, flush=True)
            return BatchCost(*json.loads(process.stdout.readline() or sys.exit(f"{name} failed; see above")))

        yield train_batch


def measure_sides(workload: Workload, epochs: int, options: argparse.Namespace) -> dict[str, list[BatchCost]]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        scratch, sides = Path(folder), {"ours": []}
        if options.fedvln:
            sides["fedvln"] = [options.fedvln / "r2r_src", options.mattersim]
            (scratch / "connectivity").symlink_to(options.fedvln / "connectivity")
            episodes = DataFolder(options.data).episodes("train", [workload.scan])[: workload.batches * BATCH]
            (scratch / "episodes.json").write_text(json.dumps(list(map(as_r2r, episodes))))
        trainers = {
            name: stack.enter_context(side_process(name, workload, scratch, sides[name])) for name in sides
        }
        turns = [
            {name: train() for name, train in trainers.items()} for _ in range(1 + epochs * workload.batches)
        ]
    return {name: [turn[name] for turn in turns[1:]] for name in sides}  # the first batch warms up


def as_r2r(episode: Episode) -> dict[str, object]:
    where = {"scan": episode.scan, "path": episode.path, "heading": episode.heading}
    return {"path_id": episode.instr_id, "instructions": [episode.instruction], **where}


def matmul_rate() -> float:
    """Returns the most float32 flops a CPU second that torch reaches on square matrices."""
    rates = []
    for size in (256, 512, 1024) * 10:
        matrix, out, repeats = torch.rand(size, size), torch.zeros(size, size), (1024 // size) ** 2
        began = time.process_time()
        for _ in range(repeats):
            torch.mm(matrix, matrix, out=out)
        rates.append(2 * size**3 * repeats / (time.process_time() - began))
    return max(rates)


def compare_training(size: str, options: argparse.Namespace, peak_rate: float) -> None:
    for a2c, loss in ((False, "teacher forcing"), (True, "imitation + A2C")):
        workload = Workload(str(options.data), options.scan, options.batches, *SIZES[size], a2c)
        print(f"{size}, {loss}:")
        speeds, peaks = {}, {}
        for name, costs in measure_sides(workload, EPOCHS[size], options).items():
            total, episodes = BatchCost(*np.sum(costs, 0)), len(costs) * BATCH
            speeds[name], peaks[name] = episodes / total.seconds, costs[-1].peak_mb
            cells = [f"{speeds[name]:.1f} episodes a CPU s", f"peak {peaks[name]:.0f} MB"]
            cells += [f"{total.sampled_steps / episodes:.1f} sampled steps an episode"] * a2c
            cells += [f"{total.flops / total.seconds / peak_rate:.0%} of the matmul rate"] * (name == "ours")
            print(f"  {name:7}{', '.join(cells)}")
        if options.fedvln:
            speed, memory = (each["ours"] / each["fedvln"] for each in (speeds, peaks))
            print(f"  ratio  {speed:.1f}x the speed in {memory:.2f} of the memory")


def learner_of(folder: DataFolder, episodes: Sequence[Episode]) -> LocalTrainer:
    houses = {
        scan: load_house(folder, scan, EnvDropSettings().features)
        for scan in sorted({e.scan for e in episodes})
    }
    return LocalTrainer(lambda _: (episodes, houses))


def timed_turn(learner: LocalTrainer, turn: Turn, private: PersonalState) -> tuple[float, Trained]:
    began = time.process_time()
    trained = learner.take_turn(turn, private)
    return time.process_time() - began, trained


def typical_scans(folder: DataFolder) -> list[str]:
    """Returns houses from small to large, evenly spaced in rank."""
    by_size = [scan for scan, _ in Counter(e.scan for e in folder.episodes("train")).most_common()]
    return sorted({by_size[int((n + 0.5) / ROBOTS * len(by_size))] for n in range(ROBOTS)})


def compare_personalization(folder: DataFolder) -> None:
    """Prints what selection and fusion add to the cost of a turn.

    Each robot has had one turn, and G is the mean of their models. No turn is a warm-up or a plain one.
    """
    always = changed(EnvDropSettings(), {"personal.warmup_share": 0.0, "personal.plain_share": 0.0})
    methods = {method: changed(always, {"method": method}) for method in ("fedavg", "pfednavi")}
    robots = {scan: learner_of(folder, folder.episodes("train", [scan])) for scan in typical_scans(folder)}
    first = initial_weights(always)
    kept = {
        scan: robots[scan].take_turn(Turn(always, scan, 1, first), PersonalState()).private for scan in robots
    }
    shared = {name: np.mean([each.weights[name] for each in kept.values()], 0) for name in first}
    totals = {method: Counter() for method in methods}
    for number in (2, 3):
        for scan, robot in robots.items():
            for method, settings in methods.items():
                seconds, trained = timed_turn(robot, Turn(settings, scan, number, shared), kept[scan])
                layers = len(trained.private.personal)
                totals[method].update(seconds=seconds, episodes=trained.episodes, layers=layers, turns=1)
    plain, personal = totals.values()
    turn = personal["seconds"] / plain["seconds"]
    episode = turn * plain["episodes"] / personal["episodes"]
    speed = plain["episodes"] / plain["seconds"]
    print(f"edge preset, {len(robots)} houses, fedavg: {speed:.0f} episodes a CPU s")
    print(
        f"selection and fusion ({personal['layers'] / personal['turns']:.1f} layers a turn): "
        f"{turn - 1:+.0%} a turn, {episode - 1:+.0%} an episode trained"
    )


def compare_scale(folder: DataFolder) -> None:
    settings = changed(EnvDropSettings(), {"method": "fedavg"})
    turn = Turn(settings, "robot", 1, initial_weights(settings))
    episodes = folder.episodes("train", typical_scans(folder))
    few = len(episodes) // 10
    learners = [learner_of(folder, chosen) for chosen in (episodes[::10][:few], episodes[: 10 * few])]
    seconds = [[timed_turn(learner, turn, PersonalState())[0] for learner in learners] for _ in range(3)]
    small, large = np.sum(seconds[1:], 0)  # the first turns also prepare the houses
    print(f"edge preset, a turn on {10 * few} episodes against {few}: {large / small:.1f}x the time")


def main() -> None:
    keep_freed_memory()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for flag, metavar in (("--data", "DIR"), ("--fedvln", "CHECKOUT"), ("--mattersim", "FOLDER")):
        parser.add_argument(
            flag, type=lambda text: Path(text).resolve(), metavar=metavar, required=flag == "--data"
        )
    parser.add_argument("--scan", default="r47D5H71a5s", help="the house of the comparison with FedVLN")
    parser.add_argument("--batches", type=int, default=4, help="of its episodes")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    folder = DataFolder(options.data)
    if bool(options.fedvln) != bool(options.mattersim):
        parser.error("give both --fedvln and --mattersim, or neither")
    if sizes := [size for size in SIZES if size in options.only]:
        if not 0 < options.batches * BATCH <= len(folder.episodes("train", [options.scan])):
            parser.error(f"{options.scan} does not have {options.batches} batches of {BATCH} episodes")
        peak_rate = matmul_rate()
        print(f"float32 matmul: {peak_rate / 1e9:.0f} GFLOP a CPU s")
        for size in sizes:
            compare_training(size, options, peak_rate)
    if "personal" in options.only:
        compare_personalization(folder)
    if "scaling" in options.only:
        compare_scale(folder)


if __name__ == "__main__":
    main()
