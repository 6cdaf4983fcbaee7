"""Compares each update with its cohort, by size and by direction. It holds two models, whatever the cohort.

Direction alone says little: after a few rounds, honest updates are at right angles to each other. Size alone
would wrong a big house, whose update grows as a random walk does, with the square root of its steps.

Wrong data shows only while the others are undoing its harm. So while a robot has lately stood out, its
large updates count only if they agree with the rest, or they would count in every other round.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import median, median_low

import numpy as np

from coordinator.aggregation.rule import Update, dot
from coordinator.aggregation.weighting import SMALLEST_COHORT
from shared.weights import Floats, Weights, layer_of, layers_of

MAX_EXCESS = 2.5  # times the size that an update's episodes explain
ORDINARY = 2.0  # times the median size, at most
LARGE = 3.0  # times the median size, whatever its episodes
HONEST_EXCESS = 1.5  # between those two sizes, an update is large only beyond this
MIN_COSINE = -0.15
MAX_LAG_IF_LARGE = 0.06  # behind the usual cosine
LEAD_TO_RETURN = 0.04


class Cohort:
    def __init__(self, updates: Sequence[Update]) -> None:
        self._updates = updates
        self._norms = {update.client: _layer_norms(update.delta) for update in updates}
        # A robot whose data does not use a layer sends zeros, which must not stop others training it.
        moved: dict[str, list[float]] = {}
        for norms in self._norms.values():
            for layer in filter(norms.get, norms):
                moved.setdefault(layer, []).append(norms[layer])
        self._medians = {layer: median_low(norms) for layer, norms in moved.items()}

    def clipped(self, update: Update) -> Weights:
        """Each layer is scaled down to the median norm among those who moved it."""
        delta, norms = dict(update.delta), self._norms[update.client]
        for name, tensor in delta.items():
            if norm := norms[layer_of(name)]:
                tensor *= np.float32(min(1, self._medians[layer_of(name)] / norm))
        return delta

    def outliers(self) -> dict[str, str]:
        """Those whose update is too large for their episodes, or points against the rest, with the reason."""
        if len(self._updates) < SMALLEST_COHORT:
            return {}
        sizes = {update.client: self._size(update) for update in self._updates}
        usual_episodes = median_low(update.episodes for update in self._updates)
        explained = {u.client: math.sqrt(max(1, u.episodes / usual_episodes)) for u in self._updates}
        found = {
            client: f"it was {size:.3g} times the median size, more than its episodes explain"
            for client, size in sizes.items()
            if size > MAX_EXCESS * explained[client]
        }
        # Large updates do not vouch for each other.
        ordinary = {client for client, size in sizes.items() if size <= ORDINARY}
        others = [update for update in self._updates if update.client not in found]
        cosines = self._cosines(others, ordinary)
        usual = median([cosines[client] for client in ordinary] or [0])
        for update in others:
            cosine = cosines[update.client]
            is_large = _is_large(sizes[update.client], explained[update.client])
            if cosine < _least_cosine(usual, is_large):
                found[update.client] = f"it pointed against the rest, at a cosine of {cosine:.2f}"
            elif is_large and update.was_noted and cosine < max(0, usual) + LEAD_TO_RETURN:
                found[update.client] = "it was large, and did not agree with the rest after standing out"
        return found

    def _size(self, update: Update) -> float:
        """Its norm over the median's, on the layers that it moved."""
        norms = {layer: norm for layer, norm in self._norms[update.client].items() if norm}
        return (
            math.hypot(*norms.values()) / math.hypot(*map(self._medians.__getitem__, norms)) if norms else 0
        )

    def _cosines(self, updates: Sequence[Update], ordinary: set[str]) -> dict[str, float]:
        """Of each clipped update with the sum of the other ordinary ones, on the layers that it sent."""
        total: Weights = {}
        for update in updates:
            if update.client in ordinary:
                for name, tensor in self.clipped(update).items():
                    total[name] = total[name] + tensor if name in total else tensor
        return {each.client: _cosine(self.clipped(each), total, each.client in ordinary) for each in updates}


def _is_large(size: float, explained: float) -> bool:
    """Where houses differ in size, a cohort of small ones makes any big one two or three times the median."""
    return size > LARGE or size > max(ORDINARY, HONEST_EXCESS * explained)


def _least_cosine(usual: float, is_large: bool) -> float:
    """Where ordinary updates pull against each other, as a few houses do near their optimum, any may."""
    if is_large:
        return min(0, usual + min(0, usual) - MAX_LAG_IF_LARGE)
    return 2 * min(0, usual) + MIN_COSINE


def _cosine(delta: Weights, total: Weights, is_in_total: bool) -> float:
    product = own_squares = rest_squares = 0.0
    for name in filter(total.__contains__, delta):
        own, rest = delta[name], total[name] - delta[name] if is_in_total else total[name]
        product += dot(own, rest)
        own_squares += dot(own, own)
        rest_squares += dot(rest, rest)
    return product / math.sqrt(own_squares * rest_squares) if own_squares * rest_squares else 0.0


def _layer_norms(delta: Mapping[str, Floats]) -> dict[str, float]:
    squares = dict.fromkeys(layers_of(delta), 0.0)
    for name, tensor in delta.items():
        squares[layer_of(name)] += dot(tensor, tensor)
    return {layer: math.sqrt(total) for layer, total in squares.items()}
