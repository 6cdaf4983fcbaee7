"""A small model that has learnt a little in generated houses. Each process trains it once."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from edge_client.agents.envdrop.config import EnvDropSettings, initial_weights
from edge_client.export.bundling import export_bundle
from edge_client.local_trainer import LocalTrainer
from edge_client.turn import PersonalState, Turn
from shared.settings.choices import changed
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.source import load_house
from sim_bridges.generated.folder import write_houses

SMALL = changed(
    EnvDropSettings(),
    {
        "method": "fedavg",
        "features.width": 256,
        "model.vocabulary": 1024,
        "model.hidden": 32,
        "model.word_width": 16,
        "model.action_width": 8,
        "training.rate": 0.01,
        "federation.download_bits": 32,
    },
)


class Trained(NamedTuple):
    settings: EnvDropSettings
    weights: dict
    data: Path
    houses: dict
    bundle: Path

    def episodes(self, split):
        return DataFolder(self.data).episodes(split)


def load_houses(folder, episodes, settings):
    return {scan: load_house(folder, scan, settings.features) for scan in sorted({e.scan for e in episodes})}


def train(settings, episodes, houses, epochs=1):
    settings = changed(settings, {"training.epochs": epochs})
    turn = Turn(settings, "robot", 1, initial_weights(settings))
    return LocalTrainer(lambda _: (episodes, houses)).take_turn(turn, PersonalState()).private.weights


def trained_model(tmp_path_factory):
    return _train_in(tmp_path_factory.getbasetemp() / "small-policy")


@cache
def _train_in(root):
    write_houses(root / "data", houses=1, unseen=1, paths=40, seed=0)
    folder = DataFolder(root / "data")
    episodes = folder.episodes("train")
    houses = load_houses(folder, episodes + folder.episodes("val_unseen"), SMALL)
    weights = train(SMALL, episodes, houses, epochs=12)
    export_bundle(SMALL, weights, root / "bundle")
    return Trained(SMALL, weights, root / "data", houses, root / "bundle")
