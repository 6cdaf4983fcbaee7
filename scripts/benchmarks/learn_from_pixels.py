"""Trains a policy that steers by live pixels in habitat-sim, and scores it beside a blind and a random one.

    python -m scripts.benchmarks.learn_from_pixels FOLDER [--houses N] [--rounds N] [--encoder NAME]
        [--size N]

It generates houses, renders and encodes their views, trains a fleet on them and exports its global model with
the encoder. All three agents then walk val_seen on the navmesh. It needs habitat-sim and the `images` extra.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random

from edgenavi.cli.output import print_metrics
from scripts.benchmarks.meshes import write_mesh
from shared.navigation.metrics import summarize
from shared.settings.schema import FeatureSettings
from sim_bridges.data.folder import DataFolder
from sim_bridges.generated.folder import write_houses
from sim_bridges.generated.layout import draw_plan
from sim_bridges.habitat.bridge import open_simulator, read_episodes
from sim_bridges.simulator import Setup

PATHS = 100  # to train on, in each house
WALKS = 10  # of the random agent, in each episode
SETTINGS = ("model.hidden=128", "model.word_width=64", "training.rate=0.002", "training.dropout=0.2")


def edgenavi(*arguments: object) -> dict[str, float]:
    command, before = [str(argument) for argument in arguments], os.times()
    done = subprocess.run([sys.executable, "-m", "edgenavi", *command, "--json"], stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(done.returncode)
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{seconds:4.0f} CPU s  edgenavi {' '.join(command)}", flush=True)
    result: dict[str, float] = json.loads(done.stdout)
    return result


def walk_at_random(data: Path, seed: int) -> dict[str, float]:
    """Returns the scores of random walks of the reference path's length, which avoid visited viewpoints."""
    setup, random, scores = Setup(DataFolder(data), FeatureSettings(kind="none")), Random(seed), []
    episodes = read_episodes(setup, "val_seen", (), ())
    with open_simulator(setup, episodes) as simulator:
        for episode in episodes * WALKS:
            seen = simulator.reset(episode)
            visited = [seen.viewpoint]
            for _ in episode.path[1:]:
                ways = [candidate.viewpoint for candidate in seen.candidates]
                seen = simulator.move(random.choice([way for way in ways if way not in visited] or ways))
                visited.append(seen.viewpoint)
            scores.append(simulator.score(episode, visited))
    return summarize(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--houses", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--encoder", default="microsoft/resnet-50")
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    data, images, features = (given.folder / name for name in ("houses", "images", "views.features"))
    write_houses(data, houses=given.houses, unseen=0, paths=PATHS, seed=given.seed)
    for number in range(given.houses):
        write_mesh(data / "scenes", draw_plan(given.seed, number))
    encoder = ("--encoder", given.encoder)
    edgenavi("features", "render", "--data", data, "--out", images)
    edgenavi("features", "extract", images, *encoder, "--size", given.size, "--out", features)
    training = ["--method", "fedavg", "--rounds", given.rounds, "--seed", given.seed]
    training += [f"--set={setting}" for setting in SETTINGS]
    results = {}
    for name, source, extras in (("pixels", features, encoder), ("blind", "none", ())):
        run, bundle = given.folder / f"{name}-run", given.folder / f"{name}-bundle"
        edgenavi("simulate", "--data", data, "--features", source, *training, "--out", run)
        edgenavi("export", run, *extras, "--out", bundle)
        results[name] = edgenavi("run", bundle, "--data", data, "--split", "val_seen", "--sim", "habitat")
    results["random"] = walk_at_random(data, given.seed)
    print_metrics("val_seen in habitat-sim", results)


if __name__ == "__main__":
    main()
