"""Traces EnvDrop's own code into ONNX graphs, for one agent and any number of words and candidates."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import numpy_helper
from torch import Tensor

from edge_client.agents.dataset import Tensors
from edge_client.agents.envdrop.config import ENCODE, STEP, EnvDropSettings
from edge_client.agents.envdrop.features import (
    Odometry,
    Percept,
    Text,
    pad_instructions,
    read_instruction,
)
from edge_client.agents.envdrop.model import Instruction, Model, State
from edge_client.agents.envdrop.runtime import NEXT, PERCEPT_NAMES, TEXT_NAMES, Network
from edge_client.agents.envdrop.unbatching import unbatch
from edge_client.agents.interface import Exported
from edge_client.export.tracing import trace
from edge_client.learning.tensors import as_tensors
from shared.navigation.lexicon import DIRECTIONS, LANDMARKS
from shared.navigation.observation import ObservationBatch
from shared.navigation.views import VIEWS, view_index
from shared.weights import Weights

_INSTRUCTION_NAMES = tuple(f"instruction.{field}" for field in Instruction._fields)
_STATE_NAMES = tuple(f"state.{field}" for field in State._fields)
_WALKS = ((1, (1, 4, 0)), (12, (2, 13, 6, 3)), (60, (5, 2, 7, 4)), (2048, (20, 1)))  # words, candidates
_WORDS = [entry[0] for entry in LANDMARKS + DIRECTIONS]
_SHARE_SEEN = 0.1  # of a view's columns


def export(settings: EnvDropSettings, weights: Weights) -> Exported:
    model = Model(settings, as_tensors(weights))
    return Exported(
        trace_graphs(model),
        lambda graphs: largest_difference(model, Network(graphs)),
        before_int8=_clear_padding_weights,
    )


@torch.no_grad()
def trace_graphs(model: Model) -> dict[str, bytes]:
    def encode(*text: Tensor) -> tuple[Tensor, ...]:
        instruction, state = model.encode(Text(*text))
        return (*instruction, *state)

    def step(*inputs: Tensor) -> tuple[Tensor, ...]:
        parts = iter(inputs)
        instruction = Instruction(*(next(parts) for _ in _INSTRUCTION_NAMES))
        state = State(*(next(parts) for _ in _STATE_NAMES))
        decision = model.step(instruction, state, Percept(*parts))
        return (decision.logits, *decision.state)

    sample = _sample(model, words=7, candidates=3)
    free = {
        **_axes_that_differ(sample, _sample(model, words=0, candidates=3), "words"),
        **_axes_that_differ(sample, _sample(model, words=7, candidates=5), "candidates"),
        "percept.places": {1: "actions"},
        "logits": {1: "actions"},
    }
    memory = _INSTRUCTION_NAMES + _STATE_NAMES
    decision = ("logits", *(NEXT + name for name in _STATE_NAMES))
    return {
        ENCODE: trace(encode, {name: sample[name] for name in TEXT_NAMES}, memory, free),
        STEP: unbatch(trace(step, {name: sample[name] for name in memory + PERCEPT_NAMES}, decision, free)),
    }


def _sample(model: Model, words: int, candidates: int) -> Tensors:
    """Returns a made-up value for every input of both graphs."""
    random = np.random.default_rng(0)
    text = Text(*map(torch.tensor, example_text(model.settings, words, random)))
    percept = map(torch.tensor, next(example_walk(model.settings, [candidates], random)))
    instruction, state = model.encode(text)
    names = TEXT_NAMES + _INSTRUCTION_NAMES + _STATE_NAMES + PERCEPT_NAMES
    return dict(zip(names, (*text, *instruction, *state, *percept), strict=True))


def _axes_that_differ(one: Tensors, other: Tensors, label: str) -> dict[str, dict[int, str]]:
    return {
        name: {axis: label for axis, size in enumerate(tensor.shape) if size != other[name].shape[axis]}
        for name, tensor in one.items()
        if tensor.shape != other[name].shape
    }


@torch.no_grad()
def largest_difference(model: Model, network: Network) -> float:
    """Returns the largest difference in any action's probability between the model and its graphs.

    They are compared at other lengths than were traced. The result is NaN if either is not finite.
    """
    random = np.random.default_rng(1)
    differences = []
    for words, candidate_counts in _WALKS:
        text = example_text(model.settings, words, random)
        instruction, state = model.encode(Text(*map(torch.tensor, text)))
        memory = network.encode(text)
        for percept in example_walk(model.settings, candidate_counts, random):
            decision = model.step(instruction, state, Percept(*map(torch.tensor, percept)))
            logits, memory = network.step(memory, percept)
            state = decision.state
            differences.append(decision.logits[0].softmax(0) - torch.tensor(logits).softmax(0))
    return float(torch.cat(differences).abs().max())


def _clear_padding_weights(graph: onnx.GraphProto) -> None:
    """Zeroes the weights of each LSTM's last input, which flags padding and is always 0 for one agent.

    Those weights are huge, so they would set the scale of the quantization.
    """
    names = {node.input[1] for node in graph.node if node.op_type == "LSTM"}
    for tensor in graph.initializer:
        if tensor.name in names:
            weights = numpy_helper.to_array(tensor).copy()
            weights[..., -1] = 0
            tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))


def example_text(settings: EnvDropSettings, words: int, random: np.random.Generator) -> Text[NDArray[Any]]:
    return pad_instructions([read_instruction(" ".join(random.choice(_WORDS, words)), settings)])


def example_walk(
    settings: EnvDropSettings, candidate_counts: Sequence[int], random: np.random.Generator
) -> Iterator[Percept[NDArray[Any]]]:
    """Yields a made-up percept for each count of candidates. A count of 0 can only come last."""
    odometry, first = Odometry(settings.model), np.zeros(1, np.int64)
    for here, count in enumerate(candidate_counts):
        bearings = random.uniform((0, -0.6, 0.5), (math.tau, 0.6, 4), (1, max(count, 1), 3))
        views = random.random((1, VIEWS, settings.features.width), np.float32)
        around = ObservationBatch(
            viewpoint=np.array([here]),
            heading=random.uniform(0, math.tau, 1).astype(np.float32),
            elevation=np.zeros(1, np.float32),
            candidates=np.array([list(range(here + 1, here + 1 + count)) or [-1]]),
            candidate_views=view_index(bearings[..., 0], bearings[..., 1]),
            bearings=bearings.astype(np.float32),
            views=np.where(views < _SHARE_SEEN, views / np.float32(_SHARE_SEEN), np.float32(0)),
            places=random.integers(2**32, size=(1, 1 + max(count, 1))),
        )
        yield odometry.perceive(around)
        odometry.move(around, first, first)
