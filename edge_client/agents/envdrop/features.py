"""Turns instructions and observations into the model's inputs, in the same way for training and for robots.

Stored models depend on the meaning of every column here. A new input comes with a new setting.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import NamedTuple  # generic ones need Python 3.11

from edge_client.agents.envdrop.config import ANGLES, EnvDropSettings, ModelSettings
from shared.navigation.observation import ObservationBatch
from shared.navigation.views import VIEW_ELEVATIONS, VIEW_HEADINGS, VIEWS
from shared.navigation.words import PADDING, caption_column, split_words, tokenize
from shared.weights import Floats

Array = TypeVar("Array")
Columns = list[NDArray[Any]]

_SECTORS = np.arange(8, dtype=np.float32)[:, None, None] * np.float32(np.pi / 4)
_LANE_METRES = 2.5  # the length of a usual lane, which scales distances to about 1
_OFFERED, _VISITED = 1, 2


class Text(NamedTuple, Generic[Array]):
    """A batch of B instructions. Stored graphs name their inputs after these fields."""

    tokens: Array  # [B, words], padded on the right
    columns: Array  # [B, words]: the caption column that would show each word


class Percept(NamedTuple, Generic[Array]):
    """What B agents observe at one step. Stored graphs name their inputs after these fields."""

    pose: Array  # [B, pose_width]
    views: Array  # [B, 36, feature width]
    view_angles: Array  # [B, 36, 4], headings relative to the agent
    candidate_views: Array  # [B, K]
    candidate_geometry: Array  # [B, K, geometry_width]
    candidate_mask: Array  # [B, K], false for padding
    places: Array  # [B, 1 + K]: a code for the waypoint where each action ends


def read_instruction(instruction: str, settings: EnvDropSettings) -> NDArray[np.int64]:
    """Returns the instruction's tokens and their caption columns, as [2, words]."""
    tokens = tokenize(instruction, settings.model.vocabulary, settings.model.max_words)
    words = split_words(instruction)[: len(tokens) - 1]
    return np.array([tokens, [caption_column(word, settings.features.width) for word in words] + [0]])


def pad_instructions(instructions: Sequence[NDArray[np.int64]]) -> Text[NDArray[np.int64]]:
    padded = np.full((2, len(instructions), max(each.shape[1] for each in instructions)), PADDING, np.int64)
    for row, each in enumerate(instructions):
        padded[:, row, : each.shape[1]] = each
    return Text(*padded)


class Odometry:
    """What each of B agents remembers of its own walk: dead reckoning, and the waypoints that it has met.

    A good route never takes two steps to a waypoint that was one step away, so knowing which candidates
    were already on offer rules out many wrong turns.
    """

    def __init__(self, model: ModelSettings, agents: int = 1) -> None:
        self._is_on = model.odometry
        self._marks = np.zeros((agents, 64), np.uint8)  # _OFFERED and _VISITED, by waypoint number
        self._offset = np.zeros((3, agents), np.float32)  # metres from the start
        self._last_move = np.zeros((4, agents), np.float32)  # sine and cosine of the turn, length, rise
        self._walked = np.zeros(agents, np.float32)

    def perceive(self, around: ObservationBatch) -> Percept[NDArray[np.generic]]:
        # Inputs are gathered as lists of columns, [B] or [K, B]: numpy is slow along a short last axis.
        heading, elevation, distance = np.ascontiguousarray(around.bearings.T)
        turn, mask = heading - around.heading, around.candidates >= 0
        pose, geometry = _angles(around.heading, around.elevation), _angles(turn, elevation)
        if self._is_on:
            marks = self._marks_of(around).T
            pose += [*self._progress(*pose[:2]), *_new_directions(turn, mask.T & (marks == 0))]
            geometry += self._move_features(_offsets(heading, elevation, distance), turn, distance, marks)
        return Percept(
            pose=_stack_columns(pose),
            views=around.views,
            view_angles=_view_angles(*pose[:2]),
            candidate_views=around.candidate_views,
            candidate_geometry=_stack_columns(geometry),
            candidate_mask=mask,
            places=around.places,
        )

    def move(self, around: ObservationBatch, agents: NDArray[np.int64], slots: NDArray[np.int64]) -> None:
        """Moves these agents to the candidates in their slots, and drops the others, which have stopped."""
        if not self._is_on:
            return
        rows = np.arange(len(agents))
        self._marks = self._marks[agents]
        self._marks[rows[:, None], around.candidates[agents]] |= _OFFERED
        self._marks[rows, around.viewpoint[agents]] |= _VISITED
        heading, elevation, distance = around.bearings[agents, slots].T
        step, turn = _offsets(heading, elevation, distance), heading - around.heading[agents]
        self._offset = self._offset.take(agents, 1) + step
        self._walked = self._walked[agents] + distance
        self._last_move = np.array([np.sin(turn), np.cos(turn), distance / _LANE_METRES, step[2]])

    def _marks_of(self, around: ObservationBatch) -> NDArray[np.uint8]:
        # The table has one spare column at the end, which padding (-1) reads and writes.
        needed = int(max(around.candidates.max(), around.viewpoint.max())) + 2
        if needed > self._marks.shape[1]:
            grown = np.zeros((len(self._marks), 2 * needed), np.uint8)
            grown[:, : self._marks.shape[1] - 1] = self._marks[:, :-1]
            self._marks = grown
        return np.asarray(self._marks[np.arange(len(self._marks))[:, None], around.candidates])

    def _progress(self, sin: Floats, cos: Floats) -> Columns:
        """Returns the last move and the agent's offset from the start, in the frame of this heading."""
        x, y, z = self._offset / (2 * _LANE_METRES)
        place = [x * cos - y * sin, x * sin + y * cos, 2 * z, np.hypot(x, y)]
        return [*self._last_move, *place, self._walked / (2 * _LANE_METRES)]

    def _move_features(
        self, step: Floats, turn: Floats, distance: Floats, marks: NDArray[np.uint8]
    ) -> Columns:
        """Returns the columns that describe the move to each candidate."""
        outward = _length(self._offset[:, None] + step) - _length(self._offset)
        return [
            np.ones_like(turn),  # sets all candidates apart from STOP, whose feature is zero
            np.sin(2 * turn),
            np.cos(2 * turn),
            np.log1p(distance) - 1,
            np.tanh(step[2] * 2),
            outward / np.maximum(distance, 0.1),
            outward / _LANE_METRES,
            marks > 0,
            marks >= _VISITED,
        ]


def _stack_columns(columns: Columns) -> Floats:
    return np.array(columns, np.float32).T.copy()


def _angles(heading: NDArray[np.floating], elevation: NDArray[np.floating]) -> Columns:
    return [np.sin(heading), np.cos(heading), np.sin(elevation), np.cos(elevation)]


def _view_angles(sin: Floats, cos: Floats) -> Floats:
    """Returns each view's angles, [B, 36, 4], relative to agents with these headings."""
    return (np.array([sin, cos, np.ones_like(sin)]).T @ _view_rotation()).reshape(-1, VIEWS, ANGLES)


@cache
def _view_rotation() -> Floats:
    """Returns the matrix from (sine, cosine, 1) of an agent's heading to its views' angles."""
    sin, cos, *elevations = _angles(VIEW_HEADINGS, VIEW_ELEVATIONS)
    zero = np.zeros(VIEWS)
    terms = [[-cos, sin, zero, zero], [sin, cos, zero, zero], [zero, zero, *elevations]]
    return np.array([_stack_columns(columns).ravel() for columns in terms])


def _offsets(heading: Floats, elevation: Floats, distance: Floats) -> Floats:
    level = distance * np.cos(elevation)
    return np.array([level * np.sin(heading), level * np.cos(heading), distance * np.sin(elevation)])


def _length(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt((vectors * vectors).sum(0)))


def _new_directions(turn: Floats, new: NDArray[np.bool_]) -> Floats:
    """Returns, as [8, B], how nearly a new candidate lies in each of eight directions around the agent."""
    nearest = (np.cos(turn - _SECTORS) * new).max(1)
    return np.asarray(np.maximum(3 * nearest - 2, 0))
