"""Measures the planner's success rate on R2R against epsilon.

Run from the checkout: python -m scripts.benchmarks.bench_epsilon R2R 0 0.0004 0.004

Each number is a noise multiplier divided by the size of a cohort, which fixes the noise in the mean update.
Twelve houses a round train with that noise. The epsilon is that of a larger fleet with the same noise, whose
robots all take part in every round. Smaller cohorts would only do worse, since sampling earns no privacy
here. The deltas still come from R2R's 61 houses, however large the fleet is said to be.
"""

import argparse
from pathlib import Path

from edge_client.agents import choose_settings
from scripts.benchmarks.private_fleet import PrivateFleet
from scripts.benchmarks.scoring import success_rate
from shared.privacy.accounting import epsilon_after
from shared.settings.choices import changed, choice_in_flag
from shared.settings.schema import Settings
from sim_bridges.data.folder import DataFolder

FLEETS = (61, 1_000, 10_000, 100_000)


def train_and_score(data: Path, settings: Settings) -> float:
    """Returns the val_unseen SR of the global model that a secure fleet trains with these settings."""
    folder, by_house = DataFolder(data), {}
    for episode in folder.episodes("train"):
        by_house.setdefault(episode.scan, []).append(episode)
    fleet = PrivateFleet(folder, settings, by_house)
    for number in range(1, settings.federation.rounds + 1):
        fleet.play_round(number)
    return success_rate(folder, settings, folder.episodes("val_unseen"), fleet.published())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("noises", nargs="+", type=float)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", type=choice_in_flag)
    given = parser.parse_args()
    # In a large cohort, the noise that hides rare words is negligible.
    short = map(choice_in_flag, ["federation.rounds=10", "privacy.word_noise=0"])
    settings = choose_settings([*short, *given.set], "planner")
    for noise in given.noises:
        noisy = changed(settings, {"privacy.noise": noise * settings.federation.per_round})
        epsilons = {size: epsilon_after(noise * size, settings.federation.rounds) for size in FLEETS}
        spent = ", ".join(f"{each:.3g} for {size:,}" for size, each in epsilons.items() if each is not None)
        sr = train_and_score(given.data, noisy)
        print(f"{noise:g}: val_unseen SR {sr:.1f}; epsilon {spent or 'unbounded'}")


if __name__ == "__main__":
    main()
