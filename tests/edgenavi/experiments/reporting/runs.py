"""Runs and comparisons with made-up scores, written without any training."""

import numpy as np

from coordinator.records import Client, RoundRecord
from coordinator.run import create_run
from coordinator.store.database import open_database
from edgenavi.experiments.comparison.table import tabulate, write_table
from edgenavi.experiments.simulation.summary import (
    CurvePoint,
    HouseSummary,
    Summary,
    results_file,
    write_summary,
)
from shared.navigation.metrics import METRICS
from shared.navigation.results import write_results
from shared.settings.schema import Settings
from sim_bridges.data.folder import DataFolder


def metrics(sr, episodes=10):
    return {"episodes": episodes, **dict.fromkeys(METRICS, 1.5), "sr": sr} if episodes else {"episodes": 0}


def house(global_sr=40.0, personal_sr=50.0, episodes=10, kept=None, last_kept=()):
    return HouseSummary(
        train_episodes=30,
        turns=4,
        kept=kept or {},
        last_kept=last_kept,
        personal=metrics(personal_sr, episodes),
        global_=metrics(global_sr, episodes),
    )


def summary(houses=None, method="pfednavi", seed=0, **changes):
    fields = {
        "data": "/nowhere",
        "settings": Settings(method=method, seed=seed),
        "rounds": 15,
        "model_sha256": "ab" * 32,
        "bytes_up": 3_000_000,
        "bytes_down": 9_000_000,
        "parameters": 1000,
        "seconds": 1.0,
        "personal": {"val_seen": metrics(61.0 + seed)},
        "global_": {"val_seen": metrics(52.0 + seed), "val_unseen": metrics(43.0 + seed)},
        "curve": [
            CurvePoint(round=5 * n, global_sr=10 * n, personal_sr=20 * n, bytes_up=n * 10**6, bytes_down=0)
            for n in (1, 2, 3)
        ],
        "houses": houses or {"a": house(), "b": house()},
    }
    return Summary(**fields | changes)


def write_simulation(run, data, **changes):
    """Writes a simulation in which every other episode follows its path, and the rest do not move."""
    write_summary(run, summary(data=str(data), **changes))
    for model, split in (("personal", "val_seen"), ("global", "val_seen"), ("global", "val_unseen")):
        episodes = DataFolder(data).episodes(split)
        walks = {e.instr_id: e.path if number % 2 else e.path[:1] for number, e in enumerate(episodes)}
        poses = {instr_id: [(viewpoint, 0, 0) for viewpoint in walk] for instr_id, walk in walks.items()}
        write_results(results_file(run, model, split), poses)
    return run


def write_comparison(folder, summaries):
    runs = {f"{each.settings.method}/seed-{each.settings.seed}": each for each in summaries}
    for name, each in runs.items():
        write_summary(folder / name, each)
    write_table(folder, tabulate(Settings(), runs))
    return folder


def record(number, cohort=("a", "b"), refused=None, missing=()):
    return RoundRecord(
        round=number,
        cohort=cohort,
        included=tuple(name for name in cohort if name not in (*(refused or ()), *missing)),
        refused=refused or {},
        missing=missing,
        bytes_up=1000 * number,
        bytes_down=3000 * number,
        seconds=0.5,
        sha256="",
    )


def write_run(run, history):
    create_run(run, Settings(), {"critic.weight": np.ones(2)})
    with open_database(run) as database, database.transaction():
        database.put_clients(Client(name=name) for name in {n for each in history for n in each.cohort})
        for each in history:
            database.put_round(each)
    return run
