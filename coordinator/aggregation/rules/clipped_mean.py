"""The mean of updates clipped to the cohort's median norm, with a cap on each one's weight.

A clipped update still pulls the wrong way as hard as an honest one pulls the right way, so outliers are left
out altogether.
"""

from collections.abc import Sequence
from statistics import median_low

from coordinator.aggregation.rule import Aggregate, Update
from coordinator.aggregation.rules import mean
from coordinator.aggregation.screening import SMALLEST_COHORT, Cohort
from shared.settings.schema import FederationSettings

_MAX_WEIGHT = 1.5  # times the median


def aggregate(updates: Sequence[Update], settings: FederationSettings) -> Aggregate:
    if len(updates) < SMALLEST_COHORT:
        return mean.aggregate(updates, settings)
    cohort, means = Cohort(updates), mean.LayerMeans(settings)
    notes = {client: f"{reason}, so it got no weight" for client, reason in cohort.outliers().items()}
    weights = capped_weights([update.episodes for update in updates], settings)
    for update, weight in zip(updates, weights, strict=True):
        if update.client in notes:
            continue
        if bounded := means.add(cohort.clipped(update), weight, update.discount):
            notes[update.client] = "; ".join(bounded)
    return Aggregate(means.take(), notes)


def capped_weights(episodes: Sequence[int], settings: FederationSettings) -> list[int]:
    """Returns the claimed episode counts, capped near their median.

    Dishonest robots cannot raise that cap as long as they make up at most half of the cohort.
    """
    cap = min(int(_MAX_WEIGHT * median_low(episodes)), settings.max_episodes)
    return [min(claimed, cap) for claimed in episodes]
