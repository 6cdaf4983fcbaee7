"""The agent's two graphs. Their inputs are fed by name, so a graph takes only those that it uses."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from edge_client.runtime.bundle import ENCODE, STEP
from edge_client.runtime.sessions import open_session
from edge_client.senses import Percept, Text
from shared.errors import StorageError
from shared.weights import Floats

TEXT_NAMES = tuple(f"text.{field}" for field in Text._fields)
PERCEPT_NAMES = tuple(f"percept.{field}" for field in Percept._fields)
NEXT = "next."  # a step's output `next.X` is the following step's input `X`

Memory = Mapping[str, NDArray[Any]]  # the encoded instruction and the recurrent state


class Network:
    """It holds no state of its own, so threads may share one."""

    def __init__(self, graphs: Mapping[str, bytes]) -> None:
        self._encode, self._step = _Graph(graphs[ENCODE]), _Graph(graphs[STEP])
        self._carried = [name.removeprefix(NEXT) for name in self._step.outputs[1:]]
        needed = {*self._encode.inputs, *self._step.inputs}
        if unknown := needed - {*TEXT_NAMES, *PERCEPT_NAMES, *self._encode.outputs}:
            raise StorageError(
                f"this bundle takes inputs that this release does not know ({', '.join(sorted(unknown))}); "
                "upgrade edgenavi"
            )

    def encode(self, text: Text[NDArray[Any]]) -> Memory:
        outputs = self._encode.run(dict(zip(TEXT_NAMES, text, strict=True)))
        return dict(zip(self._encode.outputs, outputs, strict=True))

    def step(self, memory: Memory, percept: Percept[NDArray[Any]]) -> tuple[Floats, Memory]:
        """The logits of STOP and of each candidate, and the memory for the next step."""
        logits, *state = self._step.run({**memory, **dict(zip(PERCEPT_NAMES, percept, strict=True))})
        return logits[0], {**memory, **dict(zip(self._carried, state, strict=True))}


class _Graph:
    def __init__(self, graph: bytes) -> None:
        session = open_session(graph)
        self.inputs = [each.name for each in session.get_inputs()]
        self.outputs = [each.name for each in session.get_outputs()]
        # The Python wrapper spends a fifth of a step on checks that the native session repeats.
        self._run = getattr(session, "_sess", session).run

    def run(self, offered: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        outputs: list[NDArray[Any]] = self._run(
            self.outputs, {name: offered[name] for name in self.inputs}, None
        )
        return outputs
