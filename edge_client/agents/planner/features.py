"""Turns an instruction and a site into the network's inputs, alike for training and for robots.

Stored models depend on where phrases begin, and on the meaning of every slot and column here.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from functools import cache, lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from edge_client.agents.planner.config import REACH, STEP_SLOTS, WORD_FACTS
from shared.navigation.distances import Ways
from shared.navigation.graph import Graph
from shared.navigation.views import COLUMNS, VIEW_SPACING, view_index
from shared.navigation.words import DIRECTION_TOKENS, END, caption_column, split_words, tokenize
from shared.weights import Floats

NAME = END  # stands for a name's word unless the lexicon has it, so that it leaves no trace in the embedding
FULL_STOPS = frozenset(".।")
_PHRASE_WORDS = 4
_MAX_PHRASES = 96
_LEG_WORDS = 4


class Instruction(NamedTuple):
    """An instruction as the network reads it: tokens, phrases, and the words that could be seen."""

    tokens: list[int]
    phrases: NDArray[np.int64]  # each word's phrase, counted from 0
    landmarks: NDArray[np.int64]  # where the words stand that could be seen
    keys: list[str]  # those words, as `landmark_key` spells them

    @property
    def places(self) -> Floats:
        """Each word's place, as [words, 3]: its progress, and its nearness to the end and the start."""
        return _places(len(self.tokens))


def read_instruction(words: Sequence[str], vocabulary: int, names: Collection[str] = ()) -> Instruction:
    """Tokenizes an instruction. `names` holds the keys of the words in the site's names."""
    keys = [landmark_key(word) for word in words]
    tokens = [
        NAME if key in names else _token(word, vocabulary) for word, key in zip(words, keys, strict=True)
    ]
    landmarks = np.array([place for place, key in enumerate(keys) if key], np.int64)
    return Instruction(tokens, np.array(_phrases(words, keys)), landmarks, [key for key in keys if key])


def sentence_ends(words: Sequence[str]) -> list[int]:
    """Returns the full stops with enough words on both sides for a leg of a route."""
    inner = range(_LEG_WORDS, len(words) - _LEG_WORDS)
    return [n for n in inner if words[n] in FULL_STOPS and words[n + 1] not in FULL_STOPS]


@lru_cache(maxsize=2**16)
def landmark_key(word: str) -> str:
    """Returns a key that a word shares with its plural and its synonyms, or "" for a word such as "left"."""
    token = _token(word, 2 * DIRECTION_TOKENS.stop)
    if token in DIRECTION_TOKENS or word in FULL_STOPS:
        return ""
    return f"#{token}" if token < DIRECTION_TOKENS.start else word.removesuffix("s") or word


@lru_cache(maxsize=2**16)
def _token(word: str, vocabulary: int) -> int:
    return tokenize(word, vocabulary, 1)[0]


@lru_cache(maxsize=256)
def _places(length: int) -> Floats:
    place = np.arange(length, dtype=np.float32)
    return np.stack([2 * place / length - 1, 2 * np.exp((place - length) / 6), 2 * np.exp(-place / 6)], 1)


def _phrases(words: Sequence[str], keys: Sequence[str]) -> list[int]:
    """Numbers the phrases.

    One ends at a landmark or a mark, or soon: "walk past the sofa | and turn left".
    """
    phrases, size = [0], 1
    for word, key, before, key_before in zip(words[1:], keys[1:], words, keys, strict=False):
        is_due = (key_before and not key) or not before[0].isalnum() or size >= _PHRASE_WORDS
        begins = bool(is_due and word[0].isalnum())
        phrases.append(phrases[-1] + begins)
        size = 1 if begins else size + 1
    joined = phrases[-1] // _MAX_PHRASES + 1
    return [phrase // joined for phrase in phrases]


PANORAMA, NAMES, SLOTS = COLUMNS, COLUMNS + 1, COLUMNS + 2
_ROW_WEIGHTS = {"down": 0.7, "middle": 1.0, "top": 0.5}
_NEXT_DOOR = 0.1  # how much of a name shows among the names of a neighbour


class SiteViews:
    """What can be seen in a site, computed once for all routes.

    Each waypoint has `SLOTS` rows: one for each of twelve headings, one for its whole panorama, and one for
    its names. `features` are those of images. Without them, the captions are the features.
    """

    def __init__(
        self, captions: Sequence[Sequence[str]], features: NDArray[np.float16] | None, width: int
    ) -> None:
        self._features = features
        words: dict[str, int] = {}
        said = _captioned(captions, words)
        self._bags = said @ _one_hot([caption_column(word, width) for word in words], width)
        self._bags.data = np.minimum(self._bags.data, 1)
        self._keys = {key: number for number, key in enumerate(dict.fromkeys(map(landmark_key, words)))}
        self.name_keys: frozenset[str] = frozenset()
        self._index(said @ _one_hot([self._keys[landmark_key(word)] for word in words], len(self._keys)))

    def with_names(self, graph: Graph, names: Iterable[tuple[Sequence[str], Collection[int]]]) -> "SiteViews":
        """Returns the views with each name's words in sight at its waypoints and from their neighbours.

        Names never enter the features.
        """
        named, keys, count = copy(self), dict(self._keys), len(graph.viewpoints)
        cells = [
            (waypoint, keys.setdefault(key, len(keys)), 1.0)
            for words, waypoints in names
            for key in filter(None, map(landmark_key, words))
            for waypoint in waypoints
        ]
        lanes, own = graph.lengths.tocoo(), np.arange(count)
        dx, dy, _ = (graph.positions[lanes.col] - graph.positions[lanes.row]).T
        slots = [
            SLOTS * own + PANORAMA,
            SLOTS * own + NAMES,
            SLOTS * lanes.row + column_of(np.arctan2(dx, dy)),
            SLOTS * lanes.row + NAMES,
        ]
        weights = np.repeat([1, 1, 1, _NEXT_DOOR], list(map(len, slots)))
        places = np.concatenate(slots), np.concatenate([own, own, lanes.col, lanes.col])
        sight = sparse.csr_array((weights, places), (SLOTS * count, count), dtype=np.float32)
        captioned = self._shown.T.power(2).tocsr()
        captioned.resize((SLOTS * count, len(keys)))
        named._keys = keys
        numbers = {key for _, key, _ in cells}
        named.name_keys = frozenset(
            key for key, number in keys.items() if number in numbers and key[0] != "#"
        )
        named._index(captioned + sight @ _matrix(cells, (count, len(keys))))
        return named

    def views(self, slots: NDArray[np.int64]) -> Floats:
        """Returns the features of these slots, as [slots, feature width]."""
        if self._features is None:
            return np.asarray(self._bags[slots].toarray(), np.float32)
        waypoints, columns = np.divmod(slots, SLOTS)
        views = self._features[waypoints, np.minimum(columns, COLUMNS - 1)].astype(np.float32)
        whole = columns == PANORAMA
        views[whole] = self._features[waypoints[whole]].mean(1, dtype=np.float32)
        return np.asarray(views / (np.linalg.norm(views, axis=1, keepdims=True) / 4 + 1e-6))

    def shown(self, keys: Sequence[str]) -> Floats:
        """Returns how plainly each word is in sight, as [keys, all slots]."""
        return dense_rows(self._shown, [self._keys.get(key) for key in keys])

    def showing(self, keys: Sequence[str], count: int) -> NDArray[np.int64]:
        """Returns up to `count` waypoints, those that show the rarest of these words first."""
        scores = np.array(self.rarity(keys)) @ self.shown(keys)[:, PANORAMA::SLOTS]
        best = np.argsort(-scores, kind="stable")[:count]
        return np.asarray(best[scores[best] > 0])

    def showing_all(self, words: Sequence[str]) -> list[int]:
        """Returns the waypoints that show all of these words, and of those the ones that show them most."""
        keys = [key for key in map(landmark_key, words) if key]
        seen = self.shown(keys)[:, PANORAMA::SLOTS].min(0, initial=1) * bool(keys)
        return np.flatnonzero(seen >= seen.max()).tolist() if seen.any() else []

    def rarity(self, keys: Sequence[str]) -> list[float]:
        """Returns each word's rarity: near 1 if one waypoint shows it, and 0 if all or none do."""
        return [self._rarity.item(self._keys[key]) if key in self._keys else 0.0 for key in keys]

    def _index(self, shown: sparse.csr_array) -> None:
        self._shown = sparse.csr_array(shown.T)  # [keys, slots]
        self._shown.data = np.sqrt(np.minimum(self._shown.data, 1))
        panoramas = self._shown[:, PANORAMA::SLOTS]
        count = panoramas.shape[1]
        self._rarity = np.log((count + 1) / (np.diff(panoramas.indptr) + 0.5)) / np.log(count + 2)


def dense_rows(matrix: sparse.csr_array, rows: Collection[int | None]) -> Floats:
    """Returns a few rows, many times quicker than scipy's indexing. None gives a row of zeros."""
    table = np.zeros((len(rows), matrix.shape[1]), np.float32)
    for dense, row in zip(table, rows, strict=True):
        if row is not None:
            part = slice(matrix.indptr[row], matrix.indptr[row + 1])
            dense[matrix.indices[part]] = matrix.data[part]
    return table


def column_of(heading: ArrayLike) -> NDArray[np.int64]:
    return view_index(heading, 0.0) - COLUMNS


def _captioned(captions: Sequence[Sequence[str]], words: dict[str, int]) -> sparse.csr_array:
    """Returns the captions' words as [slots, words], numbering the words as they are met."""
    texts = [text for each in captions for text in each]
    cells = [
        (row, words.setdefault(word, len(words)), weight)
        for row, text in enumerate(texts)
        for word, weight in _read_caption(text).items()
    ]
    runs = groupby(captions, len)  # of waypoints with equally many captions
    blocks = [sparse.kron(sparse.identity(len(list(run))), _blend(count)) for count, run in runs]
    blends = sparse.csr_array(sparse.block_diag(blocks), dtype=np.float32)
    return blends @ _matrix(cells, (len(texts), len(words)))


def _read_caption(caption: str) -> dict[str, float]:
    """Returns each word's weight, which is that of the weightiest line that has it."""
    lines = sorted(map(_read_line, caption.splitlines()))
    return {word: weight for weight, words in lines for word in words}


@lru_cache(maxsize=8192)
def _read_line(line: str) -> tuple[float, list[str]]:
    label, _, text = line.partition(":")
    weight = _ROW_WEIGHTS.get(label.strip().lower())
    return weight or 1.0, [word for word in split_words(text if weight else line) if landmark_key(word)]


@cache
def _blend(directions: int) -> sparse.coo_array:
    """Returns [SLOTS, directions] weights, by which a heading blends the two captions around it."""
    blend = np.zeros((SLOTS, directions), np.float32)
    for direction, one_hot in enumerate(np.eye(directions)):
        places = np.arange(directions) / directions
        blend[:COLUMNS, direction] = np.interp(np.arange(COLUMNS) / COLUMNS, places, one_hot, period=1)
        blend[PANORAMA, direction] = 1 / directions
    return sparse.coo_array(blend)


def _one_hot(columns: Sequence[int], width: int) -> sparse.csr_array:
    return _matrix([(row, column, 1.0) for row, column in enumerate(columns)], (len(columns), width))


def _matrix(cells: Sequence[tuple[int, int, float]], shape: tuple[int, int]) -> sparse.csr_array:
    rows, columns, values = np.array(cells).reshape(-1, 3).T
    return sparse.csr_array((values, (rows.astype(int), columns.astype(int))), shape, dtype=np.float32)


Ints = NDArray[np.int64]

_AROUND = np.arange(COLUMNS)
_SIDES = np.array([0, 3, 6, 9])  # ahead, right, behind and left, in columns
_SINES, _EXITS = slice(0, 5), slice(26, 38)  # in `Tree.geometry`
_TURN = math.radians(45)
_METRES = np.log1p(np.geomspace(1, 80, REACH // 2, dtype=np.float32))


class Tree(NamedTuple):
    """The routes to choose among: the shortest ways from a start. A node is a route's last step.

    A parent comes before its children. The start is node 0: a step of no length, and its own parent.
    """

    waypoints: Ints  # [N]
    parents: Ints  # [N]
    steps: Ints  # [N]
    slots: (
        Ints  # [STEP_SLOTS, N]: ahead as it sets out; four ways round, the panorama and the names at its end
    )
    geometry: Floats  # [N, GEOMETRY]
    reach: Floats  # [N, REACH]: how far it goes, in steps and in metres

    def ancestors(self) -> NDArray[np.uint8]:
        """Returns [N, N], with 1 where the column's node lies before the row's on its route."""
        rows, size = [0], -(-len(self.parents) // 8)  # each row as the bits of one number
        for parent in self.parents.tolist()[1:]:
            rows.append(rows[parent] | 1 << parent)
        packed = np.frombuffer(b"".join([row.to_bytes(size, "little") for row in rows]), np.uint8)
        return np.unpackbits(packed.reshape(-1, size), 1, len(rows), "little")

    def keep(self, nodes: Ints) -> "Tree":
        """Returns the tree of these nodes, which are in rising order and include the parent of each."""
        parents = np.searchsorted(nodes, self.parents[nodes])
        columns = self.steps[nodes], self.slots[:, nodes], self.geometry[nodes], self.reach[nodes]
        return Tree(self.waypoints[nodes], parents, *columns)

    def mirrored(self) -> "Tree":
        """Returns the tree as it would be in the building's mirror image."""
        geometry = self.geometry.copy()
        geometry[:, _SINES] *= -1
        geometry[:, _EXITS] = self.geometry[:, _EXITS][:, -_AROUND]
        return self._replace(slots=self.slots[[0, 1, 4, 3, 2, 5, 6]], geometry=geometry)


class Layout:
    """A site's positions, and the exits of each waypoint."""

    def __init__(self, positions: NDArray[np.float64], lanes: sparse.csr_array) -> None:
        self.positions = positions
        sources = np.repeat(np.arange(len(positions)), np.diff(lanes.indptr))
        dx, dy, dz = (positions[lanes.indices] - positions[sources]).T
        nearness = 4 * np.cos(np.arctan2(dx, dy)[:, None] - _AROUND * VIEW_SPACING) - 3
        self._exits = np.zeros((len(positions), COLUMNS), np.float32)
        np.maximum.at(self._exits, sources, nearness)
        self._junctions = np.zeros((3, len(positions)), np.float32)  # exits, their highest and lowest rise
        self._junctions[0] = np.log1p(np.diff(lanes.indptr)) - 1
        np.maximum.at(self._junctions[1], sources, np.tanh(2 * dz))
        np.minimum.at(self._junctions[2], sources, np.tanh(2 * dz))

    def tree(self, ways: Ways, heading: float, waypoints: Ints) -> Tree:
        """Returns the routes to these waypoints. A route steps over those that are left out."""
        waypoints, parents, steps = _link(ways, waypoints)
        before = np.where(steps > 0, ways.before[waypoints], ways.start)
        move = (self.positions[waypoints] - self.positions[before]).T.astype(np.float32)
        facing = np.arctan2(move[0], move[1])
        facing[0] = column_of(heading) * VIEW_SPACING  # as simulators snap it
        column = column_of(facing)
        rows = SLOTS * waypoints
        sides = rows + (column + _SIDES[:, None]) % COLUMNS
        slots = np.vstack([SLOTS * before + column, sides, rows + PANORAMA, rows + NAMES])
        exits = self._exits[waypoints, (column + _AROUND[:, None]) % COLUMNS]
        offset = (self.positions[waypoints] - self.positions[ways.start]).T.astype(np.float32)
        walked = ways.metres[waypoints].astype(np.float32)
        geometry = np.vstack(
            [
                *_motion(move, offset, walked, facing, parents),
                steps == np.arange(5)[:, None],
                np.log1p(steps) - 1.5,
                exits,
                self._junctions[:, waypoints],
                _openings_passed(facing - facing[parents], exits, parents),
            ],
            dtype=np.float32,
        )
        return Tree(waypoints, parents, steps, slots, geometry.T.copy(), _reach(steps, walked))


def _link(ways: Ways, waypoints: Ints) -> tuple[Ints, Ints, Ints]:
    """Returns the waypoints with parents first, each one's parent, and its number of steps."""
    wanted, nodes, parents, steps = set(waypoints.tolist()), {ways.start: 0}, [0], [0]
    ordered, before = [ways.start], ways.before.item
    for waypoint in waypoints.tolist():
        new = []
        while waypoint not in nodes:
            new.append(waypoint)
            waypoint = before(waypoint)
        node = nodes[waypoint]
        for waypoint in reversed(new):
            if waypoint in wanted:
                parents.append(node)
                steps.append(steps[node] + 1)
                node = len(ordered)
                ordered.append(waypoint)
            nodes[waypoint] = node
    return np.array(ordered), np.array(parents), np.array(steps)


def _motion(move: Floats, offset: Floats, walked: Floats, facing: Floats, parents: Ints) -> list[Floats]:
    turn, bearing = facing - facing[parents], np.arctan2(offset[0], offset[1])
    bearing[0] = facing[0]
    outward = facing - np.where(parents > 0, bearing[parents], facing)
    angles = np.array([turn, 2 * turn, facing - facing[0], outward, bearing - facing[0]])
    straight = np.hypot(offset[0], offset[1])
    lengths = np.log1p([np.hypot(move[0], move[1]), straight, walked, np.maximum(walked - straight, 0)]) - 1
    heights = np.tanh([2 * move[2], 6 * np.abs(move[2]), offset[2] / 2, 2 * offset[2], np.abs(offset[2])])
    return [np.sin(angles), np.cos(angles), lengths, heights, np.cos(turn) < math.cos(_TURN)]


def _openings_passed(turn: Floats, exits: Floats, parents: Ints) -> NDArray[np.bool_]:
    """Returns [11, N] flags: which opening a step takes since the last turn, on its own side and on any."""
    right, left = (exits[side - 1 : side + 2].max(0) > 0.9 for side in (3, 9))
    here = (right + 64 * left + 4096 * (right | left)).tolist()  # three counts in one number
    here[0], passed = 0, [0]
    turns = np.cos(turn) < math.cos(_TURN)
    for node, (parent, is_turn) in enumerate(zip(parents.tolist()[1:], turns.tolist()[1:], strict=True), 1):
        passed.append(here[node] + (0 if is_turn else passed[parent]))
    counts = np.array(passed)[parents]
    own_side = np.where(np.sin(turn) > 0, counts % 64, counts // 64 % 64) * turns
    ordinals = np.arange(1, 5)[:, None]
    ahead = np.array(passed) // 4096 == ordinals[:3]
    return np.vstack([own_side == ordinals, counts // 4096 * turns == ordinals, ahead])


def _reach(steps: Ints, walked: Floats) -> Floats:
    bins = np.arange(REACH // 2)
    place = np.interp(np.log1p(walked), _METRES, bins)
    by_metres = np.maximum(1 - np.abs(place[:, None] - bins), 0)
    return np.hstack([np.minimum(steps, bins[-1])[:, None] == bins, by_metres], dtype=np.float32)


_GAP = 3  # blanks after each instruction, so that no convolution reaches the next


class Text(NamedTuple):
    """B instructions in one line of L tokens. Each has up to W words, P phrases and K landmarks."""

    tokens: Any  # [L], with 0 for a blank
    facts: Any  # [L, WORD_FACTS]: a word's rarity in the site, and its place in its instruction
    words: Any  # [B, W]: where each instruction's words stand in the line
    phrases: Any  # [B, P, W]: 1 where the phrase has the word
    landmarks: Any  # [B, K]: where the words that could be seen stand in the line
    landmark_phrases: Any  # [B, P, K]
    shown: Any  # [B, K, STEP_SLOTS, N]: how plainly each step sees them


class Routes(NamedTuple):
    """T trees of N nodes."""

    views: Any  # [T, N, STEP_SLOTS - 1, view width]
    geometry: Any  # [T, N, GEOMETRY]
    reach: Any  # [T, N, REACH]
    parents: Any  # [T, N]
    ancestors: Any  # [T, N, N]


class Matches(NamedTuple):
    """The network's outputs. The first four are odds: the exponentials of scores."""

    step: Any  # [P, B, 1, N]: the phrase describes the step to this node
    stop: Any  # [P, B, 1, N]: it describes stopping there
    moves_on: Any  # [P, B, 1, 1]: it begins a later step; 0 for padding
    arrives: Any  # [P, B, 1, 1]: it begins the stop; 0 for padding
    prior: Any  # [B, N]: the rest of a route's score
    ends_leg: Any  # [B, W]: the logit that a new leg begins after this word


def text_inputs(rows: Sequence[tuple[Instruction, SiteViews, Tree]]) -> Text:
    lengths = [len(said.tokens) for said, _, _ in rows]
    count, line = len(rows), sum(lengths) + _GAP * len(rows)
    phrases = max(said.phrases[-1] for said, _, _ in rows) + 1
    landmarks = max(1, *(len(said.keys) for said, _, _ in rows))
    text = Text(
        tokens=np.zeros(line, np.int64),
        facts=np.zeros((line, WORD_FACTS), np.float32),
        words=np.zeros((count, max(lengths)), np.int64),
        phrases=np.zeros((count, phrases, max(lengths)), np.float32),
        landmarks=np.zeros((count, landmarks), np.int64),
        landmark_phrases=np.zeros((count, phrases, landmarks), np.float32),
        shown=np.zeros(
            (count, landmarks, STEP_SLOTS, max(len(tree.parents) for _, _, tree in rows)), np.float32
        ),
    )
    first = 0
    for row, (said, site_views, tree) in enumerate(rows):
        length, seen = len(said.tokens), len(said.keys)
        places = np.arange(length)
        text.tokens[first : first + length] = said.tokens
        text.facts[first : first + length, 1:] = said.places
        text.words[row, :length] = first + places
        text.phrases[row, said.phrases, places] = 1
        text.facts[first + said.landmarks, 0] = site_views.rarity(said.keys)
        text.landmarks[row, :seen] = first + said.landmarks
        text.landmark_phrases[row, said.phrases[said.landmarks], places[:seen]] = 1
        text.shown[row, :seen, :, : len(tree.parents)] = site_views.shown(said.keys).take(tree.slots, 1)
        first += length + _GAP
    return text
