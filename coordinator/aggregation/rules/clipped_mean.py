"""The mean of updates clipped to the cohort's median norm, with a cap on each one's weight.

A clipped update still pulls the wrong way as hard as an honest one pulls the right way, so outliers are left
out altogether.
"""

from collections.abc import Sequence

from coordinator.aggregation.rule import Aggregate, Update
from coordinator.aggregation.rules import mean
from coordinator.aggregation.screening import Cohort
from coordinator.aggregation.weighting import SMALLEST_COHORT, capped_weights
from shared.settings.schema import FederationSettings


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
