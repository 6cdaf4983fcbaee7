"""An agent's side of training: its prepared examples, and its loss on a batch of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Generic, Protocol, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from shared.navigation.episode import Episode
from shared.settings.schema import Settings
from shared.weights import Weights
from sim_bridges.house import House

Tensors = dict[str, Tensor]


class Example(Protocol):
    @property
    def episode(self) -> Episode:
        """The episode that it was made from. Examples with the same `path_id` are held out together."""


ExampleT = TypeVar("ExampleT", bound=Example)


class Dataset(ABC, Generic[ExampleT]):
    """An agent's prepared examples.

    A method chooses which a turn trains on, so a batch is any list of them.
    """

    def __init__(self, settings: Settings, houses: Mapping[str, House], examples: Sequence[ExampleT]) -> None:
        self.settings, self.houses, self.examples = settings, houses, examples

    @abstractmethod
    def loss(self, weights: Tensors, batch: Sequence[ExampleT], random: Generator | None) -> Tensor:
        """Returns the loss on a batch.

        All randomness must come from `random`, so that a turn can be repeated. `random` is None where layers
        are selected and fused: the loss is then plain imitation, without dropout, and the weights have no
        private layers.
        """

    def gradients(
        self, weights: Tensors, batch: Sequence[ExampleT], random: Generator | None
    ) -> tuple[Tensor, Tensors]:
        """Returns the loss, and the gradient of each tensor that it depends on."""
        leaves = {name: weight.detach().requires_grad_() for name, weight in weights.items()}
        loss = self.loss(leaves, batch, random)
        found = torch.autograd.grad(loss, list(leaves.values()), allow_unused=True)
        return loss.detach(), {name: g for name, g in zip(leaves, found, strict=True) if g is not None}

    def epochs(self, is_last: bool) -> int:
        """Returns the epochs of a turn. A last turn makes the robot's own model, and may take more."""
        return self.settings.training.epochs

    def batches(self, examples: Sequence[ExampleT], random: Generator) -> Iterator[Sequence[ExampleT]]:
        """Yields one epoch: each of these examples once."""
        count = -(-len(examples) // self.settings.training.batch)
        for places in np.array_split(random.permutation(len(examples)), count):
            yield [examples[place] for place in places]

    def sample(self, examples: Sequence[ExampleT], random: Generator) -> Sequence[ExampleT]:
        """Returns one batch on which to select or fuse layers."""
        places = random.permutation(len(examples))[: self.settings.personal.batch]
        return [examples[place] for place in places]

    def reveal_to_private_layers(self, episodes: Sequence[Episode]) -> None:
        """Takes the true episodes of a redacted dataset, in its order. No shared layer may depend on them."""

    def private_weights(self, stored: Weights) -> Weights:
        """Returns the private layers' tensors for this turn, given the last turn's. A newcomer has none.

        Float32 ones are passed to `loss`, and trained if it depends on them. Any others are only kept.
        """
        return stored
