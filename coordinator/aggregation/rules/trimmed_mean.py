"""The trimmed mean, which is each coordinate's mean without its lowest and highest quarter.

Every robot weighs the same. The memory used is that of two models and `MAX_VALUES` numbers, whatever the size
of the cohort. A tensor that needs more is done in slices, and is read again for each.
"""

from collections.abc import Sequence

import numpy as np

from coordinator.aggregation.rule import Aggregate, Update
from coordinator.aggregation.rules.mean import LayerMeans
from coordinator.aggregation.screening import Cohort
from shared.settings.schema import FederationSettings
from shared.weights import Floats

MAX_VALUES = 2**24


def aggregate(updates: Sequence[Update], settings: FederationSettings) -> Aggregate:
    cohort = Cohort(updates)
    outliers = cohort.outliers({update.client: cohort.clips(update.client) for update in updates})
    notes = {client: outlier.reason for client, outlier in outliers.items()}  # They are not left out.
    names = dict.fromkeys(name for update in updates for name in update.delta)
    delta = {name: _trimmed_mean(name, [u for u in updates if name in u.delta]) for name in names}
    # Nothing is trimmed from a layer that one or two robots sent, so `max_delta_rms` is its only bound.
    bounded = LayerMeans(settings)
    bounded.add(delta, episodes=1)
    return Aggregate(bounded.take(), notes, {layer: norm**2 for layer, norm in cohort.medians.items()})


def _trimmed_mean(name: str, updates: Sequence[Update]) -> Floats:
    count, shape = len(updates), updates[0].delta[name].shape
    trimmed = (count + 1) // 4  # rounded so that three robots have a median
    means = np.empty(shape, np.float32).reshape(-1)
    table = np.empty((count, min(means.size, max(1, MAX_VALUES // count))), np.float32)
    for start in range(0, means.size, table.shape[1]):
        part = slice(start, start + table.shape[1])
        values = table[:, : means[part].size]
        for row, update in zip(values, updates, strict=True):
            row[:] = update.discount * update.delta[name].reshape(-1)[part]
        values.sort(axis=0)
        means[part] = values[trimmed : count - trimmed].mean(axis=0)
    return means.reshape(shape)
