"""The interface of a method, which decides a turn's first weights, its examples and its personal layers."""

import importlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.random import Generator

from edge_client.agents.dataset import Dataset, Example, Tensors
from edge_client.methods import METHODS
from edge_client.turn import PersonalState, Turn
from shared.errors import InputError, did_you_mean
from shared.weights import layer_of, layers_of


@dataclass(frozen=True)
class ClientContext:
    """What a method is given at the start of a turn."""

    turn: Turn
    private: PersonalState
    dataset: Dataset[Any]
    random: Generator
    shared: Tensors  # G, the global model
    own: Tensors  # L, the robot's model without the agent's private layers; G before its first turn

    @property
    def layers(self) -> frozenset[str]:
        return frozenset(layers_of(self.shared))

    def own_layers(self, layers: Collection[str]) -> Tensors:
        """Returns G, with these layers taken from L."""
        return {name: (self.own if layer_of(name) in layers else self.shared)[name] for name in self.shared}

    def imitation_gradients(self, examples: Sequence[Example], weights: Tensors) -> Tensors:
        """Returns the gradients of the imitation loss on one sample of the examples, without dropout.

        A layer that imitation does not use has none.
        """
        return self.dataset.gradients(weights, self.dataset.sample(examples, self.random), None)[1]


@dataclass(frozen=True)
class LocalInit:
    """What a method decides for a turn."""

    weights: Tensors
    examples: Sequence[Example]  # to train on
    personal: frozenset[str]  # never uploaded
    fusion: Tensors = field(default_factory=dict)  # the W that were learnt in this turn
    mixing: dict[str, float] = field(default_factory=dict)  # each layer's coefficient a
    rate_share: float = 1.0  # of the round's learning rate


Method = Callable[[ClientContext], LocalInit]


def robot_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"a robot does not take part in the method {name!r}; {did_you_mean(name, METHODS)}")
    method: Method = importlib.import_module(f"edge_client.methods.{name}").start
    return method
