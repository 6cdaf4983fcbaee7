"""The planner beside `edge`, on one thread: episodes trained a CPU second, and the time of a whole plan.

It also times a plan among more and more names.

python -m scripts.benchmarks.bench_planner --data r2r
"""

import argparse
import statistics
import time
from itertools import product
from pathlib import Path

from edge_client.agents import agent_for, choose_settings
from edge_client.agents.planner.reader.encoder import open_encoder
from edge_client.export.bundling import make_bundle
from edge_client.learning.allocator import keep_freed_memory
from edge_client.local_trainer import LocalTrainer
from edge_client.runtime.policy import Policy
from edge_client.training_data import TrainingData
from edge_client.turn import PersonalState, Turn
from scripts.benchmarks.bench_training import typical_scans
from shared.navigation.words import split_words
from shared.settings.choices import Choice
from shared.site.model import Site, Waypoint, both_ways
from sim_bridges.data.folder import DataFolder

PRESETS = {name: choose_settings([Choice("method", "fedavg", "")], name) for name in ("edge", "planner")}
REPEATS = 4


def take_turn(trainer, settings, state):
    return trainer.take_turn(Turn(settings, "robot", 1, agent_for(settings).initial_weights()), state)


def compare_training(folder: DataFolder) -> None:
    seconds, episodes = dict.fromkeys(PRESETS, 0.0), 0
    for scan in typical_scans(folder):
        trainers = {name: LocalTrainer(TrainingData(folder, [scan])) for name in PRESETS}
        # The first turn prepares the data, which a robot does once.
        states = {name: take_turn(trainers[name], PRESETS[name], PersonalState()).private for name in PRESETS}
        for _ in range(REPEATS):
            for name, settings in PRESETS.items():
                began = time.process_time()
                trained = take_turn(trainers[name], settings, states[name])
                seconds[name] += time.process_time() - began
            episodes += trained.episodes
    edge, planner = (episodes / each for each in seconds.values())
    print(f"episodes a CPU second: planner {planner:.0f}, edge {edge:.0f} ({planner / edge:.2f}x)")


def compare_deciding(folder: DataFolder) -> None:
    """With each agent's own model, in the smallest training house of at least 300 waypoints."""
    sizes = {episode.scan: len(folder.graph(episode.scan).viewpoints) for episode in folder.episodes("train")}
    scan = min((each for each in sizes if sizes[each] >= 300), key=sizes.get)
    source, policies = TrainingData(folder, [scan]), {}
    for name, settings in PRESETS.items():
        own = take_turn(LocalTrainer(source), settings, PersonalState()).private
        policies[name] = Policy(make_bundle(settings, own.weights, site=own.site))
    house, encoder, plans, steps, passes = source(PRESETS["edge"])[1][scan], open_encoder(), [], [], []
    for episode in folder.episodes("val_seen", [scan]) * 5 * REPEATS:
        trip = policies["edge"].start(episode.instruction, episode.heading)
        seen = [(at, house.graph.candidates(at), house.views[house.graph.index[at]]) for at in episode.path]
        began = time.process_time()
        for viewpoint, candidates, views in seen:
            trip.step(viewpoint, candidates, features=views)
        between = time.process_time()
        policies["planner"].plan(episode.instruction, episode.path[0], episode.heading)
        plans.append((planned := time.process_time()) - between)
        encoder(split_words(episode.instruction))
        passes.append(time.process_time() - planned)
        steps.append((between - began) / len(seen))
    plan, step = 1e3 * statistics.median(plans), 1e3 * statistics.median(steps)
    print(f"a plan among {sizes[scan]} waypoints: {plan:.2f} ms, or {plan / step:.1f} steps of {step:.2f} ms")
    print(f"the text encoder's own pass: {1e3 * statistics.median(passes):.2f} ms")


def compare_sizes() -> None:
    """On square grids with a name at every waypoint."""
    agent = agent_for(PRESETS["planner"])
    runtime = agent.runtime(*agent.ready_made())
    for side in (22, 71, 224):
        cells = list(product(range(side), repeat=2))
        waypoints = [Waypoint(f"{x} {y}", (x, y), names=(f"aisle {x} bay {y}",)) for x, y in cells]
        links = [(f"{x} {y}", f"{x} {y - 1}" if y else f"{x - 1} 0") for x, y in cells[1:]]
        began = time.process_time()
        planner = runtime.planner(Site.of("store", waypoints, both_ways(links)), None)
        ready = time.process_time()
        for number in range(20):
            planner.plan(f"take it from asle {number} bay 7 to aisle 21 bay {number}", number, 0.0)
        each = 1e3 * (time.process_time() - ready) / 20
        print(f"{len(cells):,} names: ready in {ready - began:.2f} s, an errand in {each:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = DataFolder(parser.parse_args().data)
    keep_freed_memory()
    compare_training(folder)
    compare_deciding(folder)
    compare_sizes()


if __name__ == "__main__":
    main()
