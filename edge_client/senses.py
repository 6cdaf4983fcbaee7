"""Turns instructions and observations into the model's inputs, in the same way for training and for robots.

Stored models depend on the meaning of every column here. A new input comes with a new setting.
"""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from shared.navigation.observation import Surroundings
from shared.navigation.views import VIEW_ELEVATIONS, VIEW_HEADINGS
from shared.navigation.words import PADDING, caption_column, split_words, tokenize
from shared.settings.schema import ModelSettings, Settings
from shared.weights import Floats

Array = TypeVar("Array")

ANGLES = 4  # sine and cosine of a heading and of an elevation
_SECTORS = np.arange(8, dtype=np.float32) * np.float32(np.pi / 4)
_STRIDE = 2.5  # metres; a usual link, which brings distances near 1
_OFFERED, _VISITED = 1, 2


class Text(NamedTuple, Generic[Array]):
    tokens: Array  # [B, words], padded on the right
    columns: Array  # [B, words]: the caption column that would show each word


class Percept(NamedTuple, Generic[Array]):
    pose: Array  # [B, pose_width]
    views: Array  # [B, 36, feature width]
    view_angles: Array  # [B, 36, 4], headings relative to the agent
    candidate_views: Array  # [B, K]
    candidate_geometry: Array  # [B, K, geometry_width]
    candidate_mask: Array  # [B, K], false for padding


def pose_width(model: ModelSettings) -> int:
    return ANGLES + (9 + len(_SECTORS)) * model.odometry


def geometry_width(model: ModelSettings) -> int:
    return ANGLES + 9 * model.odometry


def read_instruction(instruction: str, settings: Settings) -> NDArray[np.int64]:
    """[2, words]: tokens and their caption columns."""
    tokens = tokenize(instruction, settings.model.vocabulary, settings.model.max_words)
    words = split_words(instruction)[: len(tokens) - 1]
    return np.array([tokens, [caption_column(word, settings.features.width) for word in words] + [0]])


def pad_instructions(instructions: Sequence[NDArray[np.int64]]) -> Text[NDArray[np.int64]]:
    padded = np.full((2, len(instructions), max(each.shape[1] for each in instructions)), PADDING, np.int64)
    for row, each in enumerate(instructions):
        padded[:, row, : each.shape[1]] = each
    return Text(*padded)


class Trail:
    """What each of B agents remembers of its own walk: dead reckoning, and the viewpoints it has met.

    A good route never takes two steps to a viewpoint that was one step away, so knowing which candidates
    were already on offer rules out many wrong turns.
    """

    def __init__(self, model: ModelSettings, agents: int = 1) -> None:
        self._odometry = model.odometry
        self._marks = np.zeros((agents, 64), np.uint8)  # by viewpoint number
        self._offset = np.zeros((agents, 3), np.float32)  # metres from the start
        self._last_move = np.zeros((agents, 4), np.float32)  # sine and cosine of the turn, length, rise
        self._walked = np.zeros(agents, np.float32)

    def perceive(self, around: Surroundings) -> Percept[NDArray[np.generic]]:
        facing = around.heading[:, None]
        turn, elevation = around.bearings[..., 0] - facing, around.bearings[..., 1]
        mask = around.candidates >= 0
        pose = _angles(around.heading, around.elevation)
        geometry = _angles(turn, elevation)
        if self._odometry:
            marks = self._marks_of(around)
            pose = np.concatenate([pose, self._progress(around), _openings(around, mask & (marks == 0))], 1)
            geometry = np.concatenate([geometry, self._prospects(around, turn, marks)], 2)
        view_angles = _angles(VIEW_HEADINGS.astype(np.float32) - facing, VIEW_ELEVATIONS)
        return Percept(pose, around.views, view_angles, around.candidate_views, geometry, mask)

    def move(self, around: Surroundings, agents: NDArray[np.int64], slots: NDArray[np.int64]) -> None:
        """These agents each walk to the candidate in their slot. The others have stopped and are dropped."""
        if not self._odometry:
            return
        rows = np.arange(len(agents))
        self._marks = self._marks[agents]
        self._marks[rows[:, None], around.candidates[agents]] |= _OFFERED
        self._marks[rows, around.viewpoint[agents]] |= _VISITED
        bearing = around.bearings[agents, slots]
        step, turn = _offsets(bearing), bearing[:, 0] - around.heading[agents]
        self._offset = self._offset[agents] + step
        self._walked = self._walked[agents] + bearing[:, 2]
        self._last_move = np.stack([np.sin(turn), np.cos(turn), bearing[:, 2] / _STRIDE, step[:, 2]], 1)

    def _marks_of(self, around: Surroundings) -> NDArray[np.uint8]:
        # One column more than the viewpoints need, which padding (-1) reads and writes.
        needed = int(max(around.candidates.max(), around.viewpoint.max())) + 2
        if needed > self._marks.shape[1]:
            grown = np.zeros((len(self._marks), 2 * needed), np.uint8)
            grown[:, : self._marks.shape[1] - 1] = self._marks[:, :-1]
            self._marks = grown
        return self._marks[np.arange(len(self._marks))[:, None], around.candidates]

    def _progress(self, around: Surroundings) -> Floats:
        """[B, 9]: the last move, and where the agent is from the start, in its own frame."""
        x, y, z = self._offset.T / (2 * _STRIDE)
        sin, cos = np.sin(around.heading), np.cos(around.heading)
        so_far = [x * cos - y * sin, x * sin + y * cos, 2 * z, np.hypot(x, y), self._walked / (2 * _STRIDE)]
        return np.concatenate([self._last_move, np.stack(so_far, 1)], 1)

    def _prospects(self, around: Surroundings, turn: Floats, marks: NDArray[np.uint8]) -> Floats:
        """[B, K, 9]: what walking to each candidate would do."""
        step, distance = _offsets(around.bearings), around.bearings[..., 2]
        start_to_here = self._offset[:, None]
        outward = _length(start_to_here + step) - _length(start_to_here)
        columns = np.empty((*turn.shape, 9), np.float32)
        columns[..., 0] = 1  # sets all candidates apart from STOP, whose feature is zero
        columns[..., 1] = np.sin(2 * turn)
        columns[..., 2] = np.cos(2 * turn)
        columns[..., 3] = np.log1p(distance) - 1
        columns[..., 4] = np.tanh(step[..., 2] * 2)
        columns[..., 5] = outward / np.maximum(distance, 0.1)
        columns[..., 6] = outward / _STRIDE
        columns[..., 7] = marks > 0
        columns[..., 8] = marks >= _VISITED
        return columns


def _angles(heading: Floats, elevation: NDArray[np.floating]) -> Floats:
    angles = np.empty((*heading.shape, ANGLES), np.float32)
    angles[..., 0], angles[..., 1] = np.sin(heading), np.cos(heading)
    angles[..., 2], angles[..., 3] = np.sin(elevation), np.cos(elevation)
    return angles


def _offsets(bearings: Floats) -> Floats:
    heading, elevation, distance = bearings[..., 0], bearings[..., 1], bearings[..., 2]
    level = distance * np.cos(elevation)
    return np.stack([level * np.sin(heading), level * np.cos(heading), distance * np.sin(elevation)], -1)


def _length(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt((vectors * vectors).sum(-1)))


def _openings(around: Surroundings, new: NDArray[np.bool_]) -> Floats:
    """[B, 8]: how nearly a new candidate lies in each of eight directions around the agent."""
    turn = around.bearings[..., 0] - around.heading[:, None]
    nearness = np.maximum(3 * np.cos(turn[..., None] - _SECTORS) - 2, 0) * new[..., None]
    return np.asarray(nearness.max(1))
