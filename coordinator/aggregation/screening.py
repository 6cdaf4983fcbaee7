"""Finds outliers by comparing each update with its cohort, in size and in direction.

Direction alone says little: after a few rounds, honest updates are at right angles to each other. Size alone
would be unfair to a large site, whose update grows like a random walk, with the square root of its steps.

An update from wrong data points against the rest only while the others are undoing its harm, so it would
pass in every other round. Therefore, once a robot has stood out, its large updates count only if they agree
with the rest.

The memory used is that of two models, whatever the size of the cohort.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import median, median_low

import numpy as np

from coordinator.aggregation.rule import Update, dot
from shared.weights import Floats, Weights, layer_of, layers_of

SMALLEST_COHORT = 3  # Of two robots, neither is the majority.

# Sizes are multiples of the cohort's median. An update's excess is its size over what its episodes explain.
_MAX_EXCESS = 2.5
_MAX_ORDINARY_SIZE = 2.0
_LARGE_SIZE = 3.0  # Above this an update is large, whatever its episodes.
_LARGE_EXCESS = 1.5  # Between those two sizes, it is large only if its excess is above this.
_MIN_COSINE = -0.15
_MAX_LAG_IF_LARGE = 0.06  # how far a large update's cosine may be below the usual one
_MIN_LEAD_IF_NOTED = 0.04  # how far it must be above the usual one, if the robot has recently stood out


class Cohort:
    """The updates of one round, with the median norm of each layer."""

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
        """Returns the delta, each layer scaled down to the median norm among the robots that moved it."""
        delta, norms = dict(update.delta), self._norms[update.client]
        for name, tensor in delta.items():
            if norm := norms[layer_of(name)]:
                tensor *= np.float32(min(1, self._medians[layer_of(name)] / norm))
        return delta

    def outliers(self) -> dict[str, str]:
        """Returns the reason for each robot whose update is too large or points against the rest."""
        if len(self._updates) < SMALLEST_COHORT:
            return {}
        sizes = {update.client: self._size(update) for update in self._updates}
        usual_episodes = median_low(update.episodes for update in self._updates)
        explained = {u.client: math.sqrt(max(1, u.episodes / usual_episodes)) for u in self._updates}
        found = {
            client: f"it was {size:.3g} times the median size, more than its episodes explain"
            for client, size in sizes.items()
            if size > _MAX_EXCESS * explained[client]
        }
        # Directions are compared with ordinary updates only, so that large ones cannot confirm each other.
        ordinary = {client for client, size in sizes.items() if size <= _MAX_ORDINARY_SIZE}
        others = [update for update in self._updates if update.client not in found]
        cosines = self._cosines(others, ordinary)
        usual = median([cosines[client] for client in ordinary] or [0])
        for update in others:
            cosine = cosines[update.client]
            is_large = _is_large(sizes[update.client], explained[update.client])
            if cosine < _least_cosine(usual, is_large):
                found[update.client] = f"it pointed against the rest, at a cosine of {cosine:.2f}"
            elif is_large and update.was_noted and cosine < max(0, usual) + _MIN_LEAD_IF_NOTED:
                found[update.client] = "it was large, and did not agree with the rest after standing out"
        return found

    def _size(self, update: Update) -> float:
        """Returns the update's norm as a multiple of the median norm, over the layers that it moved."""
        norms = {layer: norm for layer, norm in self._norms[update.client].items() if norm}
        medians = (self._medians[layer] for layer in norms)
        return math.hypot(*norms.values()) / math.hypot(*medians) if norms else 0

    def _cosines(self, updates: Sequence[Update], ordinary: set[str]) -> dict[str, float]:
        """Returns each clipped update's cosine with the sum of the other ordinary ones, on its layers."""
        total: Weights = {}
        for update in updates:
            if update.client in ordinary:
                for name, tensor in self.clipped(update).items():
                    total[name] = total[name] + tensor if name in total else tensor
        return {each.client: _cosine(self.clipped(each), total, each.client in ordinary) for each in updates}


def _is_large(size: float, explained: float) -> bool:
    """Returns whether an update is large. Among small sites, a big one is 2 to 3 times the median anyway."""
    return size > _LARGE_SIZE or size > max(_MAX_ORDINARY_SIZE, _LARGE_EXCESS * explained)


def _least_cosine(usual: float, is_large: bool) -> float:
    """Returns the lowest cosine that passes.

    It is lower when ordinary updates pull against each other, as those of a few sites do near their optimum.
    """
    if is_large:
        return min(0, usual + min(0, usual) - _MAX_LAG_IF_LARGE)
    return 2 * min(0, usual) + _MIN_COSINE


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
