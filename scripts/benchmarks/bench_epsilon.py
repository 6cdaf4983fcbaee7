"""The planner's success rate against epsilon, on R2R.

Run from the checkout: python -m scripts.benchmarks.bench_epsilon R2R 0 0.0004 0.004

Each number is a noise multiplier over a cohort's size, which fixes the noise in the mean. Twelve houses train
with that much. Epsilon is then that of a fleet whose robots all take part in every round: with no gain from
sampling, smaller cohorts only do worse. The deltas still come from 61 houses, not from so many.
"""

import argparse
from pathlib import Path

from edge_client.agents import choose_settings
from edgenavi.experiments.simulation.evaluation import Evaluator, metrics_of
from edgenavi.experiments.simulation.experiment import Experiment
from scripts.benchmarks.private_fleet import PrivateFleet
from shared.privacy.accounting import epsilon_after
from shared.settings.choices import changed, choice_in_flag
from shared.settings.schema import Settings
from sim_bridges.data.folder import DataFolder

FLEETS = (61, 1_000, 10_000, 100_000)


def success_rate(data: Path, settings: Settings) -> float:
    folder, by_house = DataFolder(data), {}
    for episode in folder.episodes("train"):
        by_house.setdefault(episode.scan, []).append(episode)
    fleet = PrivateFleet(folder, settings, by_house)
    for number in range(1, settings.federation.rounds + 1):
        fleet.play_round(number)
    experiment = Experiment(data=str(data), out="", settings=settings)
    evaluator = Evaluator(experiment, folder.episodes("val_unseen"), fleet.house)
    return metrics_of(evaluator.evaluate(fleet.published()))["sr"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("noises", nargs="+", type=float)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", type=choice_in_flag)
    given = parser.parse_args()
    # In a large cohort the guard for rare words has next to no noise of its own.
    short = map(choice_in_flag, ["federation.rounds=10", "privacy.word_noise=0"])
    settings = choose_settings([*short, *given.set], "planner")
    for noise in given.noises:
        noisy = changed(settings, {"privacy.noise": noise * settings.federation.per_round})
        epsilons = {size: epsilon_after(noise * size, settings.federation.rounds) for size in FLEETS}
        spent = ", ".join(f"{each:.3g} for {size:,}" for size, each in epsilons.items() if each is not None)
        print(
            f"{noise:g}: val_unseen SR {success_rate(given.data, noisy):.1f}; epsilon {spent or 'unbounded'}"
        )


if __name__ == "__main__":
    main()
