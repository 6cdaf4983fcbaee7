"""Scores a model on some episodes, for the benchmarks that have no simulation's summary to read."""

from collections.abc import Sequence

from edgenavi.experiments.simulation.evaluation import Evaluator, metrics_of
from edgenavi.experiments.simulation.experiment import Experiment
from shared.navigation.episode import Episode
from shared.settings.schema import Settings
from shared.weights import Weights
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.source import load_house


def success_rate(
    folder: DataFolder,
    settings: Settings,
    episodes: Sequence[Episode],
    weights: Weights,
    demonstrations: Sequence[Episode] = (),
) -> float:
    experiment = Experiment(data=str(folder.path), out="", settings=settings)
    evaluator = Evaluator(
        experiment, episodes, lambda scan: load_house(folder, scan, settings.features), demonstrations
    )
    return metrics_of(evaluator.evaluate(weights))["sr"]
