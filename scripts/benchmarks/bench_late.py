"""What it costs the planner on R2R if half the robots of a continuous run are always several rounds late.

The state machines, stores and learners are the real ones. The clock is virtual, so that the machine's load
does not decide who is late.

    python -m scripts.benchmarks.bench_late R2R OUT punctual late later
"""

import argparse
from pathlib import Path
from statistics import median

from coordinator.rounds.cohort import is_on_schedule
from coordinator.run import read_global
from edge_client.agents import choose_settings
from edge_client.local_trainer import LocalTrainer
from edge_client.training_data import TrainingData
from edgenavi.runs import start_run
from scripts.benchmarks.bad_robots import houses_in
from scripts.benchmarks.scoring import success_rate
from shared.settings.choices import choice_in_flag
from shared.settings.schema import Settings
from sim_bridges.data.folder import DataFolder
from tests.federation.virtual import COORDINATOR, VirtualFleet

DEADLINE_SECONDS = 10
SLOW_SECONDS = {"punctual": 1, "late": 25, "later": 45}  # a turn of every other robot; the rest take 1


def measure(case: str, data: Path, out: Path, settings: Settings) -> str:
    folder, scans, fleet = DataFolder(data), houses_in(data), VirtualFleet(out / case)
    slow = set(scans[::2])
    start_run(fleet.run_folder, settings)
    fleet.learners = {scan: LocalTrainer(TrainingData(folder, [scan])) for scan in scans}
    fleet.training_seconds = lambda name, _: SLOW_SECONDS[case] if name in slow else 1
    fleet.start(COORDINATOR, *scans)
    fleet.run_until(lambda: not is_on_schedule(fleet.progress))
    history = fleet.history()
    lags = [record.late.get(name, 0) for record in history for name in record.included if name in slow]
    sr = success_rate(folder, settings, folder.episodes("val_unseen"), read_global(fleet.run_folder))
    return (
        f"{case}: global val_unseen SR {sr:.1f} after {len(history)} rounds and "
        f"{sum(len(record.included) for record in history)} updates, of which "
        f"{sum(len(record.bounded) for record in history)} were noted; {len(slow)} slow robots sent "
        f"{len(lags)}, late by {min(lags)} to {max(lags)} rounds (median {median(lags)})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="+", choices=SLOW_SECONDS)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", type=choice_in_flag)
    given = parser.parse_args()
    fixed = "continuous=true", f"deadline_seconds={DEADLINE_SECONDS}", "min_clients=12"
    settings = choose_settings(
        [*(choice_in_flag(f"federation.{each}") for each in fixed), *given.set], "planner"
    )
    for case in given.cases:
        print(measure(case, given.data, given.out, settings), flush=True)


if __name__ == "__main__":
    main()
