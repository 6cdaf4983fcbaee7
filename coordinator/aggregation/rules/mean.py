"""FedAvg's mean (McMahan et al., 2017), layer by layer, within `max_episodes` and `max_delta_rms`."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from coordinator.aggregation.rule import Aggregate, Update, dot
from shared.settings.schema import FederationSettings
from shared.weights import Floats, Weights, layer_of, layers_of


def aggregate(updates: Sequence[Update], settings: FederationSettings) -> Aggregate:
    means, notes = LayerMeans(settings), {}
    for update in updates:
        if bounded := means.add(update.delta, update.episodes, update.discount):
            notes[update.client] = "; ".join(bounded)
    return Aggregate(means.take(), notes, means.squares())


class LayerMeans:
    """A running mean of each layer's deltas, weighted by episodes. It takes the memory of one model."""

    def __init__(self, limits: FederationSettings) -> None:
        self._limits = limits
        self._sums: Weights = {}
        self._episodes: Counter[str] = Counter()
        self._squares: Counter[str] = Counter()

    def add(self, delta: Mapping[str, Floats], episodes: int, discount: float = 1.0) -> list[str]:
        """Adds a delta, overwriting its arrays, and returns a phrase for each limit that was applied."""
        weight = min(episodes, self._limits.max_episodes)
        bounded = [f"its episode count was cut to {weight}"] if weight < episodes else []
        for layer in layers_of(delta):
            tensors = {name: delta[name] for name in delta if layer_of(name) == layer}
            square, limit = sum(dot(each, each) for each in tensors.values()), self._limits.max_delta_rms
            rms = math.sqrt(square / sum(tensor.size for tensor in tensors.values()))
            if rms > limit:
                bounded.append(describe_scaling(layer, rms, limit))
            scale = limit / rms if rms > limit else 1.0
            self._accumulate(tensors, weight * discount * scale)
            self._squares.update({layer: weight * (discount * scale) ** 2 * square})
            self._episodes[layer] += weight
        return bounded

    def take(self) -> Weights:
        """Returns the means, after which nothing may be added. A layer that nobody sent is absent."""
        for name, total in self._sums.items():
            total /= np.float32(self._episodes[layer_of(name)])
        return self._sums

    def squares(self) -> dict[str, float]:
        """Returns the weighted mean of each layer's squared norms."""
        return {layer: total / self._episodes[layer] for layer, total in self._squares.items()}

    def _accumulate(self, tensors: Weights, factor: float) -> None:
        for name, tensor in tensors.items():
            tensor *= np.float32(factor)
            if name in self._sums:
                self._sums[name] += tensor
            else:
                self._sums[name] = tensor


def describe_scaling(layer: str, rms: float, limit: float) -> str:
    return f"{layer} was scaled from an RMS of {rms:.3g} to {limit:.3g}"
