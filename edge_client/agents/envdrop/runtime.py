"""Runs EnvDrop's two graphs, without torch: one encodes the instruction, and the other takes a step."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_client.agents.envdrop.config import ENCODE, STEP, EnvDropSettings
from edge_client.agents.envdrop.features import Odometry, Percept, Text, pad_instructions, read_instruction
from edge_client.runtime.answers import Decision, decide
from edge_client.runtime.sessions import OnnxGraph
from shared.errors import InputError, StorageError
from shared.navigation.observation import Candidate, ObservationBatch, place_code
from shared.navigation.views import VIEW_ELEVATIONS, VIEW_HEADINGS, view_index
from shared.weights import Floats

TEXT_NAMES = tuple(f"text.{field}" for field in Text._fields)
PERCEPT_NAMES = tuple(f"percept.{field}" for field in Percept._fields)
NEXT = "next."  # a step's output `next.X` is the following step's input `X`

_HEADINGS, _ELEVATIONS = VIEW_HEADINGS.astype(np.float32), VIEW_ELEVATIONS.astype(np.float32)
_ONLY_AGENT = np.zeros(1, np.int64)

Memory = Mapping[str, NDArray[Any]]  # by name: the encoded instruction, the recurrent state, the last percept


class Network:
    """The two loaded graphs. They hold no state, so threads may share them."""

    def __init__(self, graphs: Mapping[str, bytes]) -> None:
        self._encode, self._step = OnnxGraph(graphs[ENCODE]), OnnxGraph(graphs[STEP])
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
        """Returns the logits of STOP and of each candidate, and the memory for the next step."""
        values = dict(memory)
        values.update(zip(PERCEPT_NAMES, percept, strict=True))
        logits, *state = self._step.run(values)
        values.update(zip(self._carried, state, strict=True))
        return logits[0], values


class EnvDropRuntime(NamedTuple):
    settings: EnvDropSettings
    network: Network

    def start(self, instruction: str, heading: float) -> "_Follower":
        return _Follower(self.settings, self.network, instruction, heading)


class _Visit(NamedTuple):
    """The latest step, kept until the robot says where it went."""

    viewpoint: str
    candidates: list[str]
    around: ObservationBatch
    memory: Memory


class _Follower:
    """The agent's state while it follows one instruction."""

    def __init__(self, settings: EnvDropSettings, network: Network, instruction: str, heading: float) -> None:
        self._network = network
        self._moves_left = settings.model.max_steps
        self._memory = network.encode(pad_instructions([read_instruction(instruction, settings)]))
        self._odometry = Odometry(settings.model)
        self._facing = int(view_index(heading, 0.0))
        self._numbers: dict[str, int] = {}
        self._visit: _Visit | None = None

    def step(self, viewpoint: str, candidates: Sequence[Candidate], views: Callable[[], Floats]) -> Decision:
        offered, panorama = [each.viewpoint for each in candidates], views()
        if self._visit and viewpoint != self._visit.viewpoint:
            self._arrive(self._visit, viewpoint)
        around = self._observation(viewpoint, candidates, panorama)
        logits, memory = self._network.step(self._memory, self._odometry.perceive(around))
        decision = decide(logits.tolist(), offered, out_of_steps=self._moves_left <= 0)
        self._visit = _Visit(viewpoint, offered, around, memory)
        return decision

    def _arrive(self, last: _Visit, viewpoint: str) -> None:
        if viewpoint not in last.candidates:
            raise InputError(
                f"viewpoint {viewpoint!r} was not a candidate at {last.viewpoint!r}; "
                "take a step at each viewpoint on the way, or start anew"
            )
        slot = last.candidates.index(viewpoint)
        self._odometry.move(last.around, _ONLY_AGENT, np.array([slot]))
        # As in training, the agent now faces the view that it walked into, however the robot is turned.
        self._facing = last.around.candidate_views.item(slot)
        self._memory = last.memory
        self._moves_left -= 1
        self._visit = last._replace(viewpoint=viewpoint, candidates=[])  # in case this step fails

    def _observation(
        self, viewpoint: str, candidates: Sequence[Candidate], views: Floats
    ) -> ObservationBatch:
        numbers, facing = self._numbers, slice(self._facing, self._facing + 1)
        here = numbers.setdefault(viewpoint, len(numbers))
        others = [numbers.setdefault(each.viewpoint, len(numbers)) for each in candidates]
        bearings = np.array([[(c.heading, c.elevation, c.distance) for c in candidates] or [(0.0, 0.0, 0.0)]])
        places = [place_code(each.viewpoint) for each in candidates] or [0]
        return ObservationBatch(
            viewpoint=np.array([here]),
            heading=_HEADINGS[facing],
            elevation=_ELEVATIONS[facing],
            candidates=np.array([others or [-1]]),
            candidate_views=view_index(bearings[..., 0], bearings[..., 1]),
            bearings=bearings.astype(np.float32),
            views=views[None],
            places=np.array([[place_code(viewpoint), *places]]),
        )
