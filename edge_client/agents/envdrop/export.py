"""Traces EnvDrop's own code into ONNX graphs, for one agent and any number of words and candidates."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper
from torch import Tensor

from edge_client.agents.dataset import Tensors
from edge_client.agents.envdrop.config import ENCODE, STEP, EnvDropSettings
from edge_client.agents.envdrop.features import Odometry, Percept, Text, pad_instructions, read_instruction
from edge_client.agents.envdrop.model import Instruction, Model, State
from edge_client.agents.envdrop.runtime import NEXT, PERCEPT_NAMES, TEXT_NAMES, Network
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


def unbatch(graph: bytes) -> bytes:
    """Returns a graph that serves one agent, without the operations on its batch axis.

    At this size a node costs more to dispatch than to compute. Each rule keeps the result as it is, and skips
    what it does not recognize, so a change to the model can cost speed here but not correctness.
    """
    model = onnx.load_from_string(graph)
    rewriter = _Rewriter(onnx.shape_inference.infer_shapes(model, data_prop=True).graph)
    nodes = rewriter.rewritten([output.name for output in model.graph.output])
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return bytes(model.SerializeToString())


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._traced = list(graph.node)
        self._producers = {name: node for node in graph.node for name in node.output}
        self._shapes = {  # 0 for a free axis
            value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim]
            for value in (*graph.input, *graph.value_info)
        }
        self._nodes: list[NodeProto] = []

    def rewritten(self, outputs: list[str]) -> list[NodeProto]:
        for node in self._traced:
            if result := self._known_size(node) or self._row_product(node) or self._mean_of_rows(node):
                node = helper.make_node("Identity", [result], node.output, node.name)
            self._nodes.append(node)
        needed, kept = set(outputs), []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                kept.append(node)
        return kept[::-1]

    def _known_size(self, node: NodeProto) -> str | None:
        """Replaces `x.shape[axis]` with a constant if that axis has a fixed size."""
        if node.op_type != "Gather" or not (shape := self._producer(node.input[0], "Shape")):
            return None
        sizes, axis = self._shapes.get(shape.input[0]), self._value(node.input[1])
        if not sizes or shape.attribute or not isinstance(axis, int) or not sizes[axis]:
            return None
        return self._constant(np.array(sizes[axis]))

    def _row_product(self, node: NodeProto) -> str | None:
        """Replaces `bmm(row.unsqueeze(1), items).squeeze(1)` with `row @ items[0]`."""
        if node.op_type != "Squeeze" or not (product := self._producer(node.input[0], "MatMul")):
            return None
        row = self._producer(product.input[0], "Unsqueeze")
        if not row or any(self._value(each.input[-1]) != [1] for each in (node, row)):
            return None
        items, swap = product.input[1], self._producer(product.input[1], "Transpose")
        if swap and _attributes(swap) == {"perm": [0, 2, 1]}:
            matrix = self._add("Transpose", self._matrix(swap.input[0]), perm=[1, 0])
        else:
            matrix = self._matrix(items)
        return self._add("MatMul", row.input[0], matrix)

    def _mean_of_rows(self, node: NodeProto) -> str | None:
        """Replaces `items.mean(1)` with a matrix product, which is faster."""
        if node.op_type != "ReduceMean" or _attributes(node) != {"axes": [1], "keepdims": 0}:
            return None
        shape = self._shapes.get(node.input[0], [])
        if len(shape) != 3 or not shape[1]:
            return None
        shares = self._constant(np.full((1, shape[1]), 1 / shape[1], np.float32))
        return self._add("MatMul", shares, self._matrix(node.input[0]))

    def _matrix(self, items: str) -> str:
        return self._add("Squeeze", items, self._constant(np.array([0])))

    def _producer(self, name: str, operator: str) -> NodeProto | None:
        node = self._producers.get(name)
        return node if node and node.op_type == operator else None

    def _value(self, name: str) -> object:
        constant = self._producer(name, "Constant")
        return numpy_helper.to_array(constant.attribute[0].t).tolist() if constant else None

    def _constant(self, value: NDArray[Any]) -> str:
        return self._add("Constant", value=numpy_helper.from_array(value))

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"unbatched/{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name


def _attributes(node: NodeProto) -> dict[str, object]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
