"""From clients' deltas to the next model: a weighted mean layer by layer, then the server step."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from shared.protocol.codec import Shapes
from shared.protocol.framing import MalformedError, quoted
from shared.settings.schema import FederationSettings
from shared.weights import Floats, Weights, layer_of, layers_of


def check_shapes(update: Shapes, model: Shapes) -> None:
    """An update holds whole layers of the model, and nothing else."""
    sent, known = set(layers_of(update)), set(layers_of(model))
    for name, shape in update.items():
        if layer_of(name) not in known:
            raise MalformedError(f"the model has no layer {quoted(layer_of(name))}")
        if name not in model:
            raise MalformedError(f"the model has no tensor {quoted(name)}")
        if shape != model[name]:
            raise MalformedError(f"{name} has shape {shape}, not {model[name]}")
    if lacking := [name for name in model if layer_of(name) in sent and name not in update]:
        raise MalformedError(f"it holds part of a layer, without {lacking[0]}")


class LayerMeans:
    """Each layer's mean delta over those who sent it, weighted by episodes.

    It holds one model, whatever the cohort. Float sums depend on their order, so add in a fixed one.
    """

    def __init__(self, limits: FederationSettings) -> None:
        self._limits = limits
        self._sums: Weights = {}
        self._episodes: Counter[str] = Counter()

    def add(self, delta: Mapping[str, Floats], episodes: int) -> list[str]:
        """Returns what had to be bounded, in words. The delta's arrays are used up."""
        weight = min(episodes, self._limits.max_episodes)
        bounded = [f"its episode count was cut to {weight}"] if weight < episodes else []
        for layer in layers_of(delta):
            tensors = {name: delta[name] for name in delta if layer_of(name) == layer}
            rms, limit = _root_mean_square(tensors), self._limits.max_delta_rms
            if rms > limit:
                bounded.append(f"{layer} was scaled from an RMS of {rms:.3g} to {limit:.3g}")
            self._accumulate(tensors, weight * (limit / rms if rms > limit else 1.0))
            self._episodes[layer] += weight
        return bounded

    def take(self) -> Weights:
        """The means. A layer that nobody sent is absent."""
        means, self._sums = self._sums, {}
        for name, total in means.items():
            total /= np.float32(self._episodes[layer_of(name)])
        self._episodes.clear()
        return means

    def _accumulate(self, tensors: Weights, factor: float) -> None:
        for name, tensor in tensors.items():
            tensor *= np.float32(factor)
            if name in self._sums:
                self._sums[name] += tensor
            else:
                self._sums[name] = tensor


def server_step(
    master: Weights, velocity: Weights, means: Weights, settings: FederationSettings, round_number: int
) -> None:
    """Nesterov's step, in place: v = momentum * v + mean, then w += rate * (mean + momentum * v).

    Plain momentum swings about in directions that clients solve within a turn. The rate falls in a straight
    line over the run. A layer without a mean keeps both w and v.
    """
    fallen = (1 - settings.final_server_share) * (round_number - 1) / settings.rounds
    rate, momentum = np.float32(settings.server_rate * (1 - fallen)), np.float32(settings.server_momentum)
    for name, mean in means.items():
        step = mean
        if momentum:
            carried = velocity.setdefault(name, np.zeros_like(mean))
            carried *= momentum
            carried += mean
            step = mean + momentum * carried
        master[name] += rate * step


def _root_mean_square(tensors: Weights) -> float:
    # Not a BLAS dot product, whose result would depend on the number of threads.
    squares = sum(float(np.einsum("i,i->", flat, flat)) for flat in map(np.ravel, tensors.values()))
    return math.sqrt(squares / sum(tensor.size for tensor in tensors.values()))
