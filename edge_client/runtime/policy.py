"""An exported policy: give it an instruction, then ask at each viewpoint where to go."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edge_client.runtime.bundle import IMAGE, Bundle, read_bundle
from edge_client.runtime.network import Memory, Network
from edge_client.runtime.sight import Sight
from edge_client.senses import Trail, pad_instructions, read_instruction
from shared.errors import InputError
from shared.navigation.observation import Candidate, Surroundings, place_code
from shared.navigation.views import VIEW_ELEVATIONS, VIEW_HEADINGS, view_index
from shared.navigation.words import split_words
from shared.settings.schema import Settings
from shared.weights import Floats

_HEADINGS, _ELEVATIONS = VIEW_HEADINGS.astype(np.float32), VIEW_ELEVATIONS.astype(np.float32)
_ONLY_AGENT = np.zeros(1, np.int64)
_MAX_MEASURE = 1e6  # radians or metres


@dataclass(frozen=True, slots=True)
class Decision:
    viewpoint: str | None  # where to go next, or None to stop
    probabilities: dict[str, float]  # of each candidate
    stop_probability: float
    out_of_steps: bool = False  # it stops because it has made as many moves as it was trained to


class Policy:
    """A loaded bundle. Any number of trips and threads may share one."""

    def __init__(self, bundle: str | PathLike[str] | Bundle) -> None:
        loaded = bundle if isinstance(bundle, Bundle) else read_bundle(Path(bundle))
        self.settings = loaded.settings
        self.sight = Sight(loaded.settings.features, loaded.graphs.get(IMAGE))
        self._network = Network(loaded.graphs)

    def start(self, instruction: str, heading: float = 0.0) -> "Trip":
        """`heading` is where the robot faces as it hears the instruction: radians clockwise from +y."""
        if not isinstance(instruction, str) or not split_words(instruction):
            raise InputError(f"the instruction must be text with at least one word, not {instruction!r:.60}")
        if not abs(heading) <= _MAX_MEASURE:
            raise InputError(f"the heading must be an angle in radians, not {heading}")
        return Trip(self.settings, self._network, self.sight, instruction, heading)


class _Visit(NamedTuple):
    """The latest step, kept until the robot says where it went."""

    viewpoint: str
    slots: dict[str, int]
    around: Surroundings
    memory: Memory


class Trip:
    """One instruction being followed."""

    def __init__(
        self, settings: Settings, network: Network, sight: Sight, instruction: str, heading: float
    ) -> None:
        self._network, self._sight = network, sight
        self._moves_left = settings.model.max_steps
        self._memory = network.encode(pad_instructions([read_instruction(instruction, settings)]))
        self._trail = Trail(settings.model)
        self._facing = int(view_index(heading, 0.0))
        self._numbers: dict[str, int] = {}
        self._visit: _Visit | None = None

    def step(
        self,
        viewpoint: str,
        candidates: Sequence[Candidate],
        *,
        captions: Sequence[str] | None = None,
        features: ArrayLike | None = None,
        pictures: ArrayLike | None = None,
    ) -> Decision:
        """Decide at `viewpoint`, given the viewpoints in reach and one description of the panorama.

        The robot may have gone to any of the last step's candidates. If it stayed, that step is decided anew.
        """
        slots = _slots(viewpoint, candidates)
        views = self._sight.views(captions, features, pictures)
        if self._visit and viewpoint != self._visit.viewpoint:
            self._arrive(self._visit, viewpoint)
        around = self._surroundings(viewpoint, candidates, views)
        logits, memory = self._network.step(self._memory, self._trail.perceive(around))
        decision = _decide(logits.tolist(), list(slots), out_of_steps=self._moves_left <= 0)
        self._visit = _Visit(viewpoint, slots, around, memory)
        return decision

    def _arrive(self, last: _Visit, viewpoint: str) -> None:
        if viewpoint not in last.slots:
            raise InputError(
                f"viewpoint {viewpoint!r} was not a candidate at {last.viewpoint!r}; "
                "take a step at each viewpoint on the way, or start anew"
            )
        slot = last.slots[viewpoint]
        self._trail.move(last.around, _ONLY_AGENT, np.array([slot]))
        # As in training, the agent now faces the view that it walked into, however the robot is turned.
        self._facing = last.around.candidate_views.item(slot)
        self._memory = last.memory
        self._moves_left -= 1
        self._visit = last._replace(viewpoint=viewpoint, slots={})  # in case this step fails

    def _surroundings(self, viewpoint: str, candidates: Sequence[Candidate], views: Floats) -> Surroundings:
        numbers, facing = self._numbers, slice(self._facing, self._facing + 1)
        here = numbers.setdefault(viewpoint, len(numbers))
        others = [numbers.setdefault(each.viewpoint, len(numbers)) for each in candidates]
        bearings = np.array([[(c.heading, c.elevation, c.distance) for c in candidates] or [(0.0, 0.0, 0.0)]])
        places = [place_code(each.viewpoint) for each in candidates] or [0]
        return Surroundings(
            viewpoint=np.array([here]),
            heading=_HEADINGS[facing],
            elevation=_ELEVATIONS[facing],
            candidates=np.array([others or [-1]]),
            candidate_views=view_index(bearings[..., 0], bearings[..., 1]),
            bearings=bearings.astype(np.float32),
            views=views[None],
            places=np.array([[place_code(viewpoint), *places]]),
        )


def _slots(viewpoint: str, candidates: Sequence[Candidate]) -> dict[str, int]:
    slots: dict[str, int] = {}
    for each in candidates:
        if not isinstance(each, Candidate):
            raise InputError(f"each candidate must be a Candidate, not {each!r:.60}")
        if each.viewpoint in slots or each.viewpoint == viewpoint:
            cause = "is where the robot stands" if each.viewpoint == viewpoint else "is given twice"
            raise InputError(f"candidate {each.viewpoint!r} {cause}")
        if not (abs(each.heading) + each.distance <= _MAX_MEASURE and each.distance >= 0):
            raise InputError(f"{each}: needs a heading in radians and a distance of 0 metres or more")
        if not abs(each.elevation) <= math.pi / 2 + 1e-3:
            raise InputError(f"{each}: its elevation must be in radians, between -pi/2 and pi/2")
        slots[each.viewpoint] = len(slots)
    return slots


def _decide(logits: list[float], viewpoints: list[str], out_of_steps: bool) -> Decision:
    """For a handful of numbers, plain lists are faster than numpy."""
    best = max(logits)
    odds = [math.exp(logit - best) for logit in logits]
    total = sum(odds)
    if not math.isfinite(total):
        raise InputError("the policy cannot decide: the features hold NaN, infinities or impossible values")
    action = 0 if out_of_steps else logits.index(best)
    probabilities = {viewpoint: odd / total for viewpoint, odd in zip(viewpoints, odds[1:], strict=False)}
    return Decision(viewpoints[action - 1] if action else None, probabilities, odds[0] / total, out_of_steps)
