"""Finds outliers by comparing each update with its cohort, in size and in direction.

Direction alone says little: after a few rounds, honest updates are at right angles to each other. Size alone
would be unfair to a large site, whose update grows like a random walk, with the square root of its steps.

An update that is far too large, or that clearly points against the rest, is *rejected*. A large one that
merely agrees less than the others do is *doubted*: it may come from wrong data, or from an honest site unlike
the others, and nothing in it tells which. An update from wrong data lags only while the others are undoing
its harm. Therefore, once a robot has stood out, its large updates are doubted until one agrees with the rest.

Each update is read three times, and never scaled as a whole. The memory used is that of one model, whatever
the size of the cohort.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import median, median_low, pstdev
from typing import NamedTuple

import numpy as np

from coordinator.aggregation.rule import Update, dot
from shared.protocol.codec import Blocks
from shared.weights import Floats, Weights, layer_of

SMALLEST_COHORT = 3  # Of two robots, neither is the majority.

# Sizes are multiples of the cohort's median. An update's excess is its size over what its episodes explain.
_MAX_EXCESS = 2.5
_MAX_ORDINARY_SIZE = 2.0
_LARGE_SIZE = 3.0  # Above this an update is large, whatever its episodes.
_LARGE_EXCESS = 1.5  # Between those two sizes, it is large only if its excess is above this.
_MIN_COSINE = -0.15
_MAX_LAG_IF_LARGE = 0.06  # how far a large update's cosine may be below the usual one, in any cohort
_MAX_LAG_IN_DEVIATIONS = 2.5  # or else, in standard deviations of the ordinary cosines
_MIN_LEAD_IF_NOTED = 0.04  # how far it must be above the usual one, if the robot has recently stood out

Factors = Mapping[str, Mapping[str, float]]  # by robot and layer


class Outlier(NamedTuple):
    reason: str
    is_rejected: bool = True  # or else only doubted


class Cohort:
    """The updates of one round, and a weighted sum of them, which `set_factors` changes."""

    def __init__(self, updates: Sequence[Update]) -> None:
        self._updates = updates
        self.norms = {update.client: _layer_norms(update) for update in updates}
        # A robot whose data does not use a layer sends zeros, which must not stop others training it.
        moved: dict[str, list[float]] = {}
        for norms in self.norms.values():
            for layer in filter(norms.get, norms):
                moved.setdefault(layer, []).append(norms[layer])
        self.medians = {layer: median_low(norms) for layer, norms in moved.items()}
        self._shapes = {name: shape for update in updates for name, shape in update.delta.shapes.items()}
        self._sum: Weights = {}  # in blocks
        self._factors: Factors = {}

    def clips(self, client: str) -> dict[str, float]:
        """Returns the factors that clip each layer to the median norm among the robots that moved it."""
        norms = self.norms[client]
        return {layer: min(1, self.medians[layer] / norm) if norm else 1 for layer, norm in norms.items()}

    def outliers(self, factors: Factors) -> dict[str, Outlier]:
        """Returns the robots whose updates stand out. `factors` says how each would count in the mean."""
        if len(self._updates) < SMALLEST_COHORT:
            return {}
        sizes = {client: self._size(client) for client in self.norms}
        usual_episodes = median_low(update.episodes for update in self._updates)
        explained = {u.client: math.sqrt(max(1, u.episodes / usual_episodes)) for u in self._updates}
        found = {
            client: Outlier(f"it was {size:.3g} times the median size, more than its episodes explain")
            for client, size in sizes.items()
            if size > _MAX_EXCESS * explained[client]
        }
        # Directions are compared with ordinary updates only, so that large ones cannot confirm each other.
        ordinary = [client for client, size in sizes.items() if size <= _MAX_ORDINARY_SIZE]
        self.set_factors({client: factors[client] for client in ordinary})
        others = [update for update in self._updates if update.client not in found]
        cosines = self._cosines(others)
        for update in others:
            is_large = _is_large(sizes[update.client], explained[update.client])
            usual = [cosines[client] for client in ordinary] or [0]
            if outlier := _by_direction(cosines[update.client], usual, is_large, update.was_noted):
                found[update.client] = outlier
        return found

    def set_factors(self, factors: Factors) -> None:
        """Makes the sum hold these multiples of the updates. It reads only those whose factors change."""
        for name in self._shapes:  # A tensor's sum stays in the processor's cache.
            for update in self._updates:
                before, after = (each.get(update.client, {}) for each in (self._factors, factors))
                change = after.get(layer_of(name), 0) - before.get(layer_of(name), 0)
                if change and name in update.delta:
                    values = update.delta.blocks(name).times(change)
                    if self._sum.setdefault(name, values) is not values:
                        self._sum[name] += values
        self._factors = factors

    def total(self) -> Weights:
        """Returns the sum, for each layer that has a factor."""
        counted = {layer for factors in self._factors.values() for layer in factors}
        return {
            name: total.reshape(-1)[: math.prod(self._shapes[name])].reshape(self._shapes[name])
            for name, total in self._sum.items()
            if layer_of(name) in counted
        }

    def _size(self, client: str) -> float:
        """Returns the update's norm as a multiple of the median norm, over the layers that it moved."""
        norms = {layer: norm for layer, norm in self.norms[client].items() if norm}
        medians = (self.medians[layer] for layer in norms)
        return math.hypot(*norms.values()) / math.hypot(*medians) if norms else 0

    def _cosines(self, updates: Sequence[Update]) -> dict[str, float]:
        """Returns each clipped update's cosine with the others in the sum, on the layers of both."""
        squares: Counter[str] = Counter()
        products: dict[str, Counter[str]] = defaultdict(Counter)
        for name, total in self._sum.items():
            squares.update({layer_of(name): dot(total, total)})
            for update in updates:
                if name in update.delta:
                    products[update.client].update({layer_of(name): _dot(update.delta.blocks(name), total)})
        return {each.client: self._cosine(each.client, products[each.client], squares) for each in updates}

    def _cosine(self, client: str, products: Mapping[str, float], squares: Mapping[str, float]) -> float:
        """Returns that cosine, from each layer's product with the whole sum and the sum's squared norm."""
        clips, factors = self.clips(client), self._factors.get(client, {})
        product = own = rest = 0.0
        for layer, with_sum in products.items():
            square, share = self.norms[client][layer] ** 2, factors.get(layer, 0)
            product += clips[layer] * (with_sum - share * square)
            own += clips[layer] ** 2 * square
            rest += squares[layer] - 2 * share * with_sum + share**2 * square
        is_alone = rest <= 1e-5 * sum(squares[layer] for layer in products)  # but for rounding errors
        return 0.0 if is_alone or not own else product / math.sqrt(own * rest)


def _is_large(size: float, explained: float) -> bool:
    """Returns whether an update is large. Among small sites, a big one is 2 to 3 times the median anyway."""
    return size > _LARGE_SIZE or size > max(_MAX_ORDINARY_SIZE, _LARGE_EXCESS * explained)


def _by_direction(
    cosine: float, ordinary: Sequence[float], is_large: bool, was_noted: bool
) -> Outlier | None:
    """Judges a cosine by those of the ordinary updates.

    The bounds are lower when those pull against each other, as those of a few sites do near their optimum.
    """
    usual = median(ordinary)
    if cosine < 2 * min(0, usual) + _MIN_COSINE:
        return Outlier(f"it pointed against the rest, at a cosine of {cosine:.2f}")
    if not is_large:
        return None
    lag = max(_MAX_LAG_IF_LARGE, _MAX_LAG_IN_DEVIATIONS * pstdev(ordinary))
    if cosine < min(0, usual + min(0, usual) - lag):
        return Outlier(f"it was large and unlike the rest, at a cosine of {cosine:.2f}", is_rejected=False)
    if was_noted and cosine < max(0, usual) + _MIN_LEAD_IF_NOTED:
        return Outlier("it was large, and did not agree with the rest after standing out", is_rejected=False)
    return None


def _layer_norms(update: Update) -> dict[str, float]:
    squares: Counter[str] = Counter()
    for name in update.delta:
        blocks = update.delta.blocks(name)
        squares.update({layer_of(name): _dot(blocks, blocks.values, blocks.scales)})
    return {layer: math.sqrt(total) for layer, total in squares.items()}


def _dot(blocks: Blocks, values: Floats, scales: Floats | float = 1.0) -> float:
    """Returns the product of two tensors in blocks. Scaling each block's product is the cheapest way."""
    products = (blocks.values[:, None, :] @ values[:, :, None]).ravel()
    return float((products.astype(np.float64) * blocks.scales * scales).sum())
