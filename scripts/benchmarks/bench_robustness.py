"""Measures what bad robots cost the planner on R2R, in simulations with mock robots.

    python -m scripts.benchmarks.bench_robustness R2R OUT clean flipped clean-12 clean-10 wrong-12

`clean` has all houses, and in `flipped` every fifth one sends minus five times its delta. `clean-12` has
twelve houses, and in `wrong-12` two of them hold wrong demonstrations. `clean-10` has only the other ten,
which is the best that dropping updates can achieve.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

from coordinator.run import read_history, read_status
from edge_client.agents import choose_settings
from edgenavi.experiments.simulation import fleet
from edgenavi.experiments.simulation.experiment import Experiment
from scripts.benchmarks import bad_robots
from shared.settings.choices import choice_in_flag
from shared.settings.schema import Settings

CASES = ("clean", "flipped", "clean-12", "clean-10", "wrong-12")


def measure(case: str, data: Path, out: Path, settings: Settings) -> str:
    twelve = bad_robots.houses_in(data)[:12]
    wrong = twelve[2::5]
    ten = [scan for scan in twelve if scan not in wrong]
    scans = {"clean-12": twelve, "clean-10": ten, "wrong-12": twelve}.get(case, [])
    bad = {"flipped": bad_robots.flipping_houses(data), "wrong-12": wrong}.get(case, [])
    if case == "wrong-12":
        bad_robots.write_wrong_data(data, out / "wrong-data", bad)
        data = out / "wrong-data"
    run = out / f"{case}-{settings.federation.aggregation}-{settings.seed}"
    experiment = Experiment(data=str(data), out=str(run), settings=settings, scans=tuple(scans))
    with patch.object(fleet, "host", bad_robots.flipping_host) if case == "flipped" else nullcontext():
        summary = fleet.simulate(experiment)
    turns = [(name, name in record.bounded) for record in read_history(run) for name in record.included]
    named = {client.name for client in read_status(run).clients if client.concern}
    unseen, own = summary.global_["val_unseen"]["sr"], summary.personal["val_seen"]["sr"]
    lines = [f"{run.name}: global val_unseen SR {unseen:.1f}; own models, val_seen {own:.1f}"]
    for kind, houses in (("bad", set(bad)), ("honest", summary.houses.keys() - bad)):
        noted = [is_noted for name, is_noted in turns if name in houses]
        lines.append(
            f"  {len(houses)} {kind} houses: {sum(noted)} of {len(noted)} updates noted, "
            f"{len(named & houses)} named in status"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", type=choice_in_flag)
    given = parser.parse_args()
    settings = choose_settings(given.set, "planner")
    for case in given.cases:
        print(measure(case, given.data.absolute(), given.out.absolute(), settings), flush=True)


if __name__ == "__main__":
    main()
