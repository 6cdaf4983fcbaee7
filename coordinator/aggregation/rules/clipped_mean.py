"""The mean of updates clipped to the cohort's median norm, with a cap on each one's weight.

A clipped update still pulls the wrong way as hard as an honest one pulls the right way, so one that is
rejected is left out altogether. One that is only doubted keeps some weight, or an honest site unlike the
others would never be learnt.
"""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import median_low

import numpy as np

from coordinator.aggregation.rule import Aggregate, Update
from coordinator.aggregation.rules import mean
from coordinator.aggregation.screening import SMALLEST_COHORT, Cohort, Factors
from shared.settings.schema import FederationSettings
from shared.weights import layer_of

_MAX_WEIGHT = 1.5  # times the median
_DOUBTED_SHARE = 1 / 3


def aggregate(updates: Sequence[Update], settings: FederationSettings) -> Aggregate:
    if len(updates) < SMALLEST_COHORT:
        return mean.aggregate(updates, settings)
    cohort, scales, notes = Cohort(updates), {}, {}
    for update in updates:
        scales[update.client], bounded = _scales(update, cohort, settings.max_delta_rms)
        if bounded:
            notes[update.client] = "; ".join(bounded)
    capped = capped_weights([update.episodes for update in updates], settings)
    weights: dict[str, float] = dict(zip(scales, capped, strict=True))

    def factors() -> Factors:
        return {c: {layer: w * scale for layer, scale in scales[c].items()} for c, w in weights.items()}

    for client, (reason, is_rejected) in cohort.outliers(factors()).items():
        notes[client] = f"{reason}, so it got {'no' if is_rejected else 'a third of its'} weight"
        if is_rejected:
            del weights[client]
        else:
            weights[client] *= _DOUBTED_SHARE
    cohort.set_factors(factors())
    means, totals, squares = cohort.total(), Counter[str](), Counter[str]()
    for client, weight in weights.items():
        totals.update(dict.fromkeys(scales[client], weight))
        squares.update({k: weight * (scales[client][k] * n) ** 2 for k, n in cohort.norms[client].items()})
    for name, total in means.items():
        total /= np.float32(totals[layer_of(name)])
    return Aggregate(means, notes, {layer: squares[layer] / total for layer, total in totals.items()})


def capped_weights(episodes: Sequence[int], settings: FederationSettings) -> list[int]:
    """Returns the claimed episode counts, capped near their median.

    Dishonest robots cannot raise that cap as long as they make up at most half of the cohort.
    """
    cap = min(int(_MAX_WEIGHT * median_low(episodes)), settings.max_episodes)
    return [min(claimed, cap) for claimed in episodes]


def _scales(update: Update, cohort: Cohort, limit: float) -> tuple[dict[str, float], list[str]]:
    """Returns what each layer is multiplied by, and a phrase for each that the clip leaves above `limit`."""
    sizes, scales, bounded = Counter[str](), {}, []
    for name, shape in update.delta.shapes.items():
        sizes[layer_of(name)] += math.prod(shape)
    for layer, clip in cohort.clips(update.client).items():
        rms = clip * cohort.norms[update.client][layer] / math.sqrt(sizes[layer])
        if rms > limit:
            bounded.append(mean.describe_scaling(layer, rms, limit))
        scales[layer] = update.discount * clip * (limit / rms if rms > limit else 1)
    return scales, bounded
