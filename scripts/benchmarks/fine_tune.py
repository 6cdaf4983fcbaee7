"""Measures robots' val_seen SR after each epoch of fine-tuning a simulation's final global model.

On a FedAvg run, the best of these scores is the baseline for pFedNavi.

python -m scripts.benchmarks.fine_tune runs/fedavg --epochs 3
"""

import argparse
from dataclasses import replace
from pathlib import Path

from coordinator.run import read_global
from edge_client.agents import agent_for
from edge_client.federation.store import read_client
from edge_client.learning.allocator import keep_freed_memory
from edge_client.local_trainer import LocalTrainer
from edge_client.methods import local
from edge_client.training_data import TrainingData
from edge_client.turn import Turn
from edgenavi.experiments.simulation.host import state_folder
from edgenavi.experiments.simulation.summary import read_summary
from shared.navigation.metrics import score_episode, summarize
from sim_bridges.data.folder import DataFolder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    keep_freed_memory()
    summary, final = read_summary(options.run), read_global(options.run)
    folder, settings = DataFolder(summary.data), summary.settings
    scores = [[] for _ in range(options.epochs + 1)]
    for scan in summary.houses:
        if not (episodes := folder.episodes("val_seen", [scan])):
            continue
        source, own = TrainingData(folder, [scan]), read_client(state_folder(options.run, scan)).private
        demonstrations, houses = source(settings)
        navigate = agent_for(settings).navigator(houses, episodes, "cpu", demonstrations)
        trainer, state = LocalTrainer(source, method=local.start), replace(own, weights=own.weights | final)
        for epoch, found in enumerate(scores):
            if epoch:
                state = trainer.take_turn(
                    Turn(settings, scan, summary.rounds + epoch, final, is_last=True), state
                ).private
            walks = zip(episodes, navigate(state.weights), strict=True)
            found += [score_episode(folder.graph(scan), episode, walk) for episode, walk in walks]
    for epoch, found in enumerate(scores):
        print("{} epochs: SR {sr:.1f}, nDTW {ndtw:.1f}, exact {exact:.1f}".format(epoch, **summarize(found)))


if __name__ == "__main__":
    main()
