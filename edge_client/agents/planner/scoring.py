"""Gives each route of a site its probability, for one leg of an instruction."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from edge_client.agents.planner.config import PlannerSettings
from edge_client.agents.planner.features import (
    SLOTS,
    Instruction,
    Layout,
    Matches,
    Routes,
    SiteViews,
    Text,
    Tree,
    dense_rows,
    landmark_key,
    read_instruction,
    sentence_ends,
    text_inputs,
)
from edge_client.agents.planner.reader.names import Keys
from edge_client.agents.planner.reader.reading import Network, Reader
from edge_client.agents.planner.reader.words import normalized, read_words
from edge_client.agents.planner.teaching import Teaching
from edge_client.runtime.snapshots import ImageFeatures
from shared.navigation.distances import Ways
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.words import split_words
from shared.site.model import Site
from shared.weights import Floats

_FLOOR = 1e-18  # keeps every route's odds, and so its gradient, clear of underflow


def route_odds(matches: Matches, descendants: Any) -> Any:
    """Returns each route's odds as [B, N], summed over all ways to deal the phrases to its steps.

    Phrases go to the steps in order, any number to each, and the last ones to the stop. This is a hidden
    Markov model's forward pass, with one state for each node of the tree and one for having stopped there. It
    uses the operators that numpy and torch share, so training and planning run the same lines. The odds are
    right up to a factor for each instruction. `descendants` is [B, N, N]: the ancestors, transposed.
    """
    stopped = 0 * descendants[:, :1]
    walking = stopped + 0
    walking[:, :, 0] = 1
    for step, stop, moves_on, arrives in zip(*matches[:4], strict=True):
        further = walking @ descendants
        stopped = (stopped + arrives * (walking + further)) * stop
        walking = (walking + moves_on * further) * step
        total = (walking + stopped).sum(2)[..., None]
        walking, stopped = walking / total + _FLOOR, stopped / total + _FLOOR
    return (stopped + walking + walking @ descendants)[:, 0]


_LATE_WORDS = 8  # a word's weight for the goal falls by e over this many
_NEARBY_METRES = 1.5
_ALONG = 0.3  # a word speaks of the same part of the path as it is of the instruction, give or take this
_SMOOTHING = 0.15
_LIKENESS_GAIN, _ROUTE_GAIN = 2.8, 0.5


class Associations:
    """Which words lead where in a site, by its demonstrations: evidence that is added to the network's."""

    def __init__(self, graph: Graph, demonstrations: Sequence[Episode]) -> None:
        said = [_landmarks(split_words(episode.instruction)) for episode in demonstrations]
        counts = Counter(key for each in said for key in each)
        self._columns = {key: column for column, key in enumerate(counts)}
        self._shares = np.array(list(counts.values())) / len(said)
        self._idf = np.log((1 + 1 / len(said)) / self._shares)
        nearby = graph.lengths.copy()
        nearby.data = np.exp(-nearby.data / _NEARBY_METRES)
        self._nearby = sparse.csr_array(nearby + sparse.identity(nearby.shape[0]), dtype=np.float32)
        paths = [np.array([graph.index[viewpoint] for viewpoint in each.path]) for each in demonstrations]
        self._goals = np.array([path[-1] for path in paths])

        ends, met, visits = [], [], np.zeros(len(graph.viewpoints))
        for number, (landmarks, path) in enumerate(zip(said, paths, strict=True)):
            columns, along, late = self._read(landmarks)
            ends.append((late, columns, np.full(len(columns), number)))
            spread = np.exp(-(((np.linspace(0, 1, len(path)) - along[:, None]) / _ALONG) ** 2))
            spread /= spread.sum(1, keepdims=True)
            met.append((spread.ravel(), columns.repeat(len(path)), np.tile(path, len(columns))))
            np.add.at(visits, path, 1 / len(path))
        self._endings = _gathered(ends, (len(counts), len(said)))  # TF-IDF
        self._met = sparse.csr_array(_gathered(met, (len(counts), len(visits))) @ self._nearby)
        self._visits = visits @ self._nearby

    def scores(self, words: Sequence[str], tree: Tree, ancestors: Floats) -> Floats:
        """Scores each route by the words of demonstrations that ended there, or were said along it."""
        columns, _, late = self._read(_landmarks(words))
        likeness = np.zeros(len(self._visits))
        np.maximum.at(likeness, self._goals, late @ dense_rows(self._endings, columns))
        weighted = self._nearby.data * likeness[self._nearby.indices]
        at_goal = np.maximum.reduceat(weighted, self._nearby.indptr[:-1])[tree.waypoints]
        expected = self._shares[columns, None] * self._visits[tree.waypoints]
        met = dense_rows(self._met, columns)[:, tree.waypoints]
        fit = np.log((met + _SMOOTHING) / (expected + _SMOOTHING)).sum(0).astype(np.float32)
        on_the_way = (ancestors @ fit + fit) / (tree.steps + 1)
        return np.asarray(_LIKENESS_GAIN * at_goal + _ROUTE_GAIN * on_the_way, np.float32)

    def _read(self, landmarks: dict[str, tuple[float, int]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the known words' columns, how far along each stands, and its weight for the goal."""
        known = [(self._columns[key], *place) for key, place in landmarks.items() if key in self._columns]
        columns, along, from_end = np.array(known).reshape(-1, 3).T
        late = np.exp(-from_end / _LATE_WORDS) * self._idf[columns.astype(int)]
        return columns.astype(int), along, late / (np.linalg.norm(late) + 1e-9)


def _landmarks(words: Sequence[str]) -> dict[str, tuple[float, int]]:
    keys, count = map(landmark_key, words), len(words)
    return {key: ((place + 1) / count, count - 1 - place) for place, key in enumerate(keys) if key}


def _gathered(parts: Sequence[tuple[np.ndarray, ...]], shape: tuple[int, int]) -> sparse.csr_array:
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((values, (rows, columns)), shape, dtype=np.float32)


_FAR_WAYPOINTS = 16  # beyond the horizon, that are scored because they show the instruction's words


def name_words(name: Keys) -> list[str]:
    """Returns a name as the scorer hears it.

    It would take the 2 of "dock 2" for a count, so that is "dock dock2".
    """
    words = split_words(" ".join(name))
    if any(map(landmark_key, words)) and not any(
        word.isdecimal() or (word.isascii() and len(word) == 1) for word in words
    ):
        return words
    return [*(word for word in words if landmark_key(word) and not word.isdecimal()), f"x{''.join(words)}x"]


def scorer_words(text: str, named: Iterable[tuple[int, int, Keys]]) -> list[str]:
    """Returns the text's words, with each name that lies between these characters as the site spells it."""
    words, done = [], 0
    for start, end, name in sorted(named):
        words += [*split_words(text[done:start]), *name_words(name)]
        done = end
    return [*words, *split_words(text[done:])] or ["."]


class SiteIndex:
    """A site made ready for planning and training: all that depends on no training and no instruction."""

    def __init__(
        self, site: Site, image_features: ImageFeatures, settings: PlannerSettings, base_reader: Reader
    ) -> None:
        self.site, self.graph, self.settings, self.encoder = site, site.graph, settings, base_reader.encoder
        self.layout = Layout(site.graph.positions, site.graph.lengths)
        self.teaching = Teaching(site, base_reader)
        self.site_views = self.captioned_views = SiteViews(
            site.captions, image_features, settings.features.width
        )
        if names := self.teaching.names.waypoints:
            self.site_views = self.site_views.with_names(
                self.graph, zip(map(name_words, names), names.values(), strict=True)
            )

    @cached_property
    def associations(self) -> Associations | None:
        """What the demonstrations suggest, or None where they speak of names and must move no other plan."""
        teaching = self.teaching
        shown = [episode for episode in teaching.current if episode.intent == "go"]
        is_by_names = teaching.names.waypoints and not teaching.is_directed
        return Associations(self.graph, shown) if shown and not is_by_names else None

    def words(self, instruction: str) -> list[str]:
        """Returns the words that the scorer hears in training, where no reader has looked for short forms."""
        text, names = normalized(instruction), self.teaching.names
        said = read_words(text) if names.waypoints else []
        return scorer_words(
            text,
            [(said[each.start].start, said[each.end - 1].end, each.name) for each in names.mentions(said)],
        )

    def read(self, words: Sequence[str]) -> Instruction:
        model = self.settings.model
        return read_instruction(words[: model.max_words], model.vocabulary, self.site_views.name_keys)

    def tree(
        self, ways: Ways, heading: float, horizon: int, keys: Sequence[str], also: Iterable[int]
    ) -> Tree:
        """Returns the routes to the nearest waypoints, to `also`, and to wherever the words are seen."""
        waypoints = ways.nearest(horizon)
        far = [*also, *(self.site_views.showing(keys, _FAR_WAYPOINTS) if len(waypoints) == horizon else ())]
        reached = np.array([waypoint for waypoint in far if np.isfinite(ways.metres[waypoint])], np.int64)
        return self.layout.tree(ways, heading, np.concatenate([waypoints, reached]))


_SLOTS_AT_ONCE = 4096
_NETWORK_SHARE = 0.85  # the demonstrations repeat some of what the network knows
# People give some directions wrongly, which the scores cannot show unless a name is firm evidence too.
_TOLD_RIGHT, _FIRM = 0.965, 5.0
_CONSIDERED = 12  # the likeliest routes, among which the best is sought
# Only in a site that it knows can it tell near waypoints apart. Elsewhere the middle of them is safer.
_OWN_SHARE_AT_HOME, _OWN_SHARE_ELSEWHERE = 0.3, 0.1


class Model(NamedTuple):
    """The network on numpy's arrays, run by ONNX Runtime or by torch."""

    project_views: Callable[[Floats], Floats]
    match: Callable[[Text, Routes], Matches]
    read: Network


class Choice(NamedTuple):
    waypoint: int
    probability: float  # that this very waypoint is meant
    confidence: float  # that one within the success radius is


class Scored(NamedTuple):
    choices: list[Choice]  # the best first
    cuts: list[int]  # where further legs begin, if the words wander


class RouteScorer:
    def __init__(self, index: SiteIndex, model: Model) -> None:
        self._index, self._model = index, model
        self._options, self._radius = index.settings.options, index.settings.success_radius
        self._is_dead_end = np.diff(index.graph.lengths.indptr) <= 1
        slots = np.arange(SLOTS * len(index.graph.viewpoints))
        parts = np.array_split(slots, -(-len(slots) // _SLOTS_AT_ONCE))
        self._views = np.concatenate([model.project_views(index.site_views.views(part)) for part in parts])

    def score(self, words: Sequence[str], ways: Ways, heading: float, named: Mapping[int, float]) -> Scored:
        """Scores the routes for one leg. `named` has what the goal's name adds to its waypoints' scores."""
        index, said = self._index, self._index.read(words)
        likeliest = sorted(named, key=lambda waypoint: ways.metres[waypoint])[: self._options.horizon]
        tree = index.tree(ways, heading, self._options.horizon, said.keys, likeliest)
        ancestors = tree.ancestors().astype(np.float32)
        parts = self._views[tree.slots[:-1].T], tree.geometry, tree.reach, tree.parents, ancestors
        routes = Routes(*(part[None] for part in parts))
        matches = self._model.match(text_inputs([(said, index.site_views, tree)]), routes)
        scores = np.log(route_odds(matches, ancestors.T[None])[0]) + matches.prior[0]
        if self._options.memory_weight and index.associations:
            remembered = index.associations.scores(words, tree, ancestors)
            scores = _NETWORK_SHARE * scores + self._options.memory_weight * remembered
        if named:
            scores = scores + np.array([named.get(waypoint, 0.0) for waypoint in tree.waypoints.tolist()])
        odds = np.exp(scores - scores.max())
        cuts = [end + 1 for end in sentence_ends(words[: len(said.tokens)]) if matches.ends_leg[0, end] > 0]
        choices = [
            each._replace(
                confidence=each.confidence * (1 if named.get(each.waypoint, 0) > _FIRM else _TOLD_RIGHT)
            )
            for each in self._choices(tree.waypoints, odds / odds.sum())
        ]
        return Scored(choices, cuts)

    def _choices(self, waypoints: np.ndarray, probabilities: np.ndarray) -> list[Choice]:
        """Returns the likeliest goals, ranked by the probability within the success radius and their own."""
        likeliest = np.argsort(-probabilities, kind="stable")[:_CONSIDERED]
        goals, own = waypoints[likeliest].tolist(), probabilities[likeliest].tolist()
        apart = np.array([self._index.graph.distances_around(goal) for goal in goals])[:, waypoints]
        # Another room is another place, however near it is.
        is_apart = self._is_dead_end[waypoints] & self._is_dead_end[goals, None]
        mass = np.minimum(
            ((apart < self._radius) & ~is_apart | (waypoints == np.c_[goals])) @ probabilities, 1
        ).tolist()
        choices = map(Choice, goals, own, mass)
        is_home = self._index.teaching.current
        share = _OWN_SHARE_AT_HOME if is_home else _OWN_SHARE_ELSEWHERE
        return sorted(choices, key=lambda choice: -choice.confidence - share * choice.probability)
