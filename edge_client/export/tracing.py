"""Traces the agent's own code into ONNX graphs, for one agent and any number of words and candidates."""

import io
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from edge_client.export.specimens import made_up_text, made_up_walk
from edge_client.export.unbatching import unbatch
from edge_client.model.agent import Agent, Instruction, State
from edge_client.runtime.bundle import ENCODE, STEP
from edge_client.runtime.network import NEXT, PERCEPT_NAMES, TEXT_NAMES
from edge_client.senses import Percept, Text

_OPSET = 17
_INSTRUCTION_NAMES = tuple(f"instruction.{field}" for field in Instruction._fields)
_STATE_NAMES = tuple(f"state.{field}" for field in State._fields)
_EXPORTING = threading.Lock()  # torch's exporter keeps its state in globals

Tensors = Mapping[str, Tensor]


@torch.no_grad()
def trace_graphs(agent: Agent) -> dict[str, bytes]:
    def encode(*text: Tensor) -> tuple[Tensor, ...]:
        instruction, state = agent.encode(Text(*text))
        return (*instruction, *state)

    def step(*inputs: Tensor) -> tuple[Tensor, ...]:
        parts = iter(inputs)
        instruction = Instruction(*(next(parts) for _ in _INSTRUCTION_NAMES))
        state = State(*(next(parts) for _ in _STATE_NAMES))
        decision = agent.step(instruction, state, Percept(*parts))
        return (decision.logits, *decision.state)

    sample = _sample(agent, words=7, candidates=3)
    free = {
        **_axes_that_differ(sample, _sample(agent, words=0, candidates=3), "words"),
        **_axes_that_differ(sample, _sample(agent, words=7, candidates=5), "candidates"),
        "percept.places": {1: "actions"},
        "logits": {1: "actions"},
    }
    memory = _INSTRUCTION_NAMES + _STATE_NAMES
    decision = ("logits", *(NEXT + name for name in _STATE_NAMES))
    return {
        ENCODE: _trace(encode, TEXT_NAMES, memory, sample, free),
        STEP: unbatch(_trace(step, memory + PERCEPT_NAMES, decision, sample, free)),
    }


def _sample(agent: Agent, words: int, candidates: int) -> Tensors:
    """A value for every input of both graphs."""
    random = np.random.default_rng(0)
    text = Text(*map(torch.tensor, made_up_text(agent.settings, words, random)))
    percept = map(torch.tensor, next(made_up_walk(agent.settings, [candidates], random)))
    instruction, state = agent.encode(text)
    names = TEXT_NAMES + _INSTRUCTION_NAMES + _STATE_NAMES + PERCEPT_NAMES
    # Copies, because the tracer takes a tensor that is passed twice for one input.
    values = (tensor.clone() for tensor in (*text, *instruction, *state, *percept))
    return dict(zip(names, values, strict=True))


def _axes_that_differ(one: Tensors, other: Tensors, label: str) -> dict[str, dict[int, str]]:
    return {
        name: {axis: label for axis, size in enumerate(tensor.shape) if size != other[name].shape[axis]}
        for name, tensor in one.items()
        if tensor.shape != other[name].shape
    }


def _trace(
    function: Callable[..., tuple[Tensor, ...]],
    inputs: Sequence[str],
    outputs: Sequence[str],
    sample: Tensors,
    free: Mapping[str, Mapping[int, str]],
) -> bytes:
    module, graph = torch.nn.Module(), io.BytesIO()
    module.forward = function
    # The tracing exporter warns that it is the older one, but it is quick and leaves an LSTM's length free.
    with _EXPORTING, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(sample[name] for name in inputs),
            graph,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=outputs,
            dynamic_axes={name: axes for name, axes in free.items() if name in (*inputs, *outputs)},
            opset_version=_OPSET,
            dynamo=False,
        )
    return graph.getvalue()
