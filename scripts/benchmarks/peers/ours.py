"""Our side of the training benchmark: the `paper` preset, at the workload's size."""

from collections import Counter
from itertools import cycle
from pathlib import Path

import numpy as np

from edge_client.agents import agent_for, choose_settings
from edge_client.agents.envdrop.config import EnvDropSettings, initial_weights, tensor_shapes
from edge_client.agents.envdrop.training import EnvDropDataset, Rollout
from edge_client.learning.allocator import keep_freed_memory
from edge_client.learning.device import open_device
from edge_client.learning.tensors import as_tensors
from edge_client.learning.training import Optimizer, train_epochs
from scripts.benchmarks.peers.workload import BATCH, Workload, serve
from shared.settings.choices import Choice
from shared.weights import layer_of
from sim_bridges.data.folder import DataFolder
from sim_bridges.house import House


def settings_for(workload: Workload) -> EnvDropSettings:
    chosen = {
        "preset": "paper",
        "features.kind": "image",
        "features.width": workload.feature_width,
        "model.hidden": workload.hidden,
        "model.word_width": workload.word_width,
        "training.batch": BATCH,
        "training.epochs": 1,
    }
    if not workload.a2c:
        chosen |= {"training.teacher_weight": 1.0, "training.a2c_weight": 0.0}
    return agent_for(
        choose_settings(Choice(key, value, "benchmark") for key, value in chosen.items())
    ).settings


def count_steps(counts: Counter) -> None:
    """Patches `Rollout` to count the decoder's rows and the sampled agents' steps."""
    decide = Rollout.decide

    def counted(rollout: Rollout, recalling: bool):
        counts.update(rows=len(rollout.around.viewpoint), sampled=int((rollout.walking >= BATCH).sum()))
        return decide(rollout, recalling=recalling)

    Rollout.decide = counted


def flops(settings: EnvDropSettings, words: int, rows: int) -> float:
    """Returns the flops of the products with weights, both ways, without padding, attention or the critic."""
    uses = {"word_embedding": 0, "instruction_lstm": words, "projection": BATCH, "critic": 0}
    matrices = {name: shape for name, shape in tensor_shapes(settings).items() if len(shape) == 2}
    return sum(6 * a * b * uses.get(layer_of(name), rows) for name, (a, b) in matrices.items())


def main() -> None:
    keep_freed_memory()
    workload = Workload.from_arguments()
    settings, folder, random = (
        settings_for(workload),
        DataFolder(Path(workload.data)),
        np.random.default_rng(0),
    )
    site = folder.read_map(workload.scan)
    houses = {workload.scan: House(site, [workload.views(viewpoint) for viewpoint in site.waypoints])}
    episodes = folder.episodes("train", [workload.scan])[: workload.batches * BATCH]
    dataset = EnvDropDataset(settings, houses, episodes)
    batches = cycle(dataset.batches(dataset.examples, random))
    optimizer = Optimizer(as_tensors(initial_weights(settings), open_device("cpu")), {}, settings.training, 0)
    counts = Counter()
    count_steps(counts)

    def train_batch() -> tuple[float, float]:
        batch = next(batches)
        counts.clear()
        train_epochs(dataset, batch, optimizer, random, 1)
        return counts["sampled"], flops(settings, sum(each.text.shape[1] for each in batch), counts["rows"])

    serve(train_batch)


if __name__ == "__main__":
    main()
