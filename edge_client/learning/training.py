"""The training loop, which is the same for every agent and method."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

from edge_client.agents.dataset import Dataset, ExampleT
from shared.settings.schema import TrainingSettings

_SQUARE_DECAY, _EPSILON = 0.99, 1e-8


class Optimizer:
    def __init__(
        self, weights: dict[str, Tensor], moments: Mapping[str, Tensor], recipe: TrainingSettings, rate: float
    ) -> None:
        self.weights = weights
        self.moments = dict(moments)  # "<tensor>.square" and "<tensor>.steps"
        self._momentum: dict[str, Tensor] = {}
        self._recipe, self._rate = recipe, rate

    def step(self, gradients: Mapping[str, Tensor]) -> None:
        """Takes one step in place. A tensor without a gradient stays as it is."""
        for name in gradients:
            if f"{name}.square" not in self.moments:
                self.moments[f"{name}.square"] = torch.zeros_like(self.weights[name])
                self.moments[f"{name}.steps"] = self.weights[name].new_zeros(1)
        weights = [self.weights[name] for name in gradients]
        squares = [self.moments[f"{name}.square"] for name in gradients]
        steps = [self.moments[f"{name}.steps"][0] for name in gradients]
        clipped = _clip([gradient.contiguous() for gradient in gradients.values()], self._recipe)
        options: dict[str, Any] = {"lr": self._rate, "eps": _EPSILON, "weight_decay": 0.0, "maximize": False}
        if self._recipe.optimizer == "rmsprop":
            options |= {"alpha": _SQUARE_DECAY, "momentum": 0, "centered": False}
            rmsprop(weights, clipped, squares, [], [], steps, **options)
            return
        for name in gradients.keys() - self._momentum.keys():
            self._momentum[name] = torch.zeros_like(self.weights[name])
        momentum = [self._momentum[name] for name in gradients]
        options |= {"beta1": self._recipe.momentum, "beta2": _SQUARE_DECAY}
        adam(weights, clipped, momentum, squares, [], steps, fused=True, amsgrad=False, **options)


def _clip(gradients: list[Tensor], recipe: TrainingSettings) -> list[Tensor]:
    norm = float(torch.stack([gradient.view(-1) @ gradient.view(-1) for gradient in gradients]).sum().sqrt())
    if norm <= recipe.max_gradient_norm:
        return gradients
    return [gradient * (recipe.max_gradient_norm / norm) for gradient in gradients]


def train_epochs(
    dataset: Dataset[ExampleT],
    examples: Sequence[ExampleT],
    optimizer: Optimizer,
    random: Generator,
    epochs: int,
    private: Collection[str] = (),
    fixed: Collection[str] = (),
) -> float:
    """Trains the optimizer's weights in place, except for the `fixed` ones, and returns the mean loss.

    The `private` tensors take a step of their own. Otherwise their gradients would affect the upload through
    gradient clipping.
    """
    if not examples:
        return 0.0
    losses = []
    for _ in range(epochs):
        for batch in dataset.batches(examples, random):
            loss, gradients = dataset.gradients(optimizer.weights, batch, random)
            gradients = {name: gradient for name, gradient in gradients.items() if name not in fixed}
            if private_gradients := {name: gradients.pop(name) for name in private if name in gradients}:
                optimizer.step(private_gradients)
            optimizer.step(gradients)
            losses.append(loss)
    return float(torch.stack(losses).mean())
