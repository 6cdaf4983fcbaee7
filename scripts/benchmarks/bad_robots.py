"""Mock robots for `bench_robustness`: some that flip their updates, and some whose data is wrong."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from random import Random
from unittest.mock import patch

from edge_client.local_trainer import LocalTrainer
from edge_client.turn import PersonalState, Trained, Turn
from edgenavi.experiments.simulation import host
from sim_bridges.data.folder import DataFolder

FLIP = -5
TIMES_THE_DEMONSTRATIONS = 10


def houses_in(data: Path) -> list[str]:
    return sorted({episode.scan for episode in DataFolder(data).episodes("train")})


def flipping_houses(data: Path) -> list[str]:
    return houses_in(data)[2::5]


def flipping_host(assignment: host.Assignment) -> list[host.ClientReport]:
    """Hosts clients as `host` does, except that the bad ones flip their uploads. They train as usual."""
    bad, take_turn = flipping_houses(Path(assignment.experiment.data)), LocalTrainer.take_turn
    honest: dict[str, PersonalState] = {}

    def flip(trainer: LocalTrainer, turn: Turn, private: PersonalState) -> Trained:
        trained = take_turn(trainer, turn, honest.get(turn.client, private))
        if turn.client not in bad or turn.is_last:
            return trained
        own = honest[turn.client] = trained.private
        flipped = {name: g + FLIP * (own.weights[name] - g) for name, g in turn.global_weights.items()}
        return replace(trained, private=replace(own, weights=own.weights | flipped))

    with patch.object(LocalTrainer, "take_turn", flip):
        return host.host(assignment)


def write_wrong_data(data: Path, out: Path, bad: Collection[str]) -> None:
    """Writes a copy of R2R in which bad houses have ten times the paths, with others' instructions."""
    out.mkdir(parents=True, exist_ok=True)
    train = DataFolder(data).annotation_file("train")
    for entry in data.iterdir():
        if entry != train and not (out / entry.name).exists():
            (out / entry.name).symlink_to(entry.absolute())
    records = json.loads(train.read_bytes())
    kept = [record for record in records if record["scan"] not in bad]
    texts = [text for record in kept for text in record["instructions"]]
    Random(0).shuffle(texts)
    wrong = [
        record | {"path_id": 10**6 + number, "instructions": [texts.pop() for _ in record["instructions"]]}
        for number, record in enumerate([r for r in records if r["scan"] in bad] * TIMES_THE_DEMONSTRATIONS)
    ]
    (out / train.name).write_text(json.dumps(kept + wrong))
