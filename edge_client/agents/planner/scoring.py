"""The probability of each route, for one leg of an instruction."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from edge_client.agents.planner.alignment import route_odds
from edge_client.agents.planner.config import PlannerOptions
from edge_client.agents.planner.inputs import Matches, Routes, Text, text_inputs
from edge_client.agents.planner.instructions import sentence_ends
from edge_client.agents.planner.sights import SLOTS
from edge_client.agents.planner.site_index import SiteIndex
from shared.navigation.distances import Ways
from shared.weights import Floats

_SLOTS_AT_ONCE = 4096
_NETWORK_SHARE = 0.85  # the demonstrations repeat some of what the network knows
_NAME_BONUS = 6.0
_CONSIDERED = 12  # the likeliest routes, among which the best is sought
# Only in a site that it knows can it tell near waypoints apart. Elsewhere the middle of them is safer.
_OWN_SHARE_AT_HOME, _OWN_SHARE_ELSEWHERE = 0.3, 0.1


class Model(NamedTuple):
    """The network on numpy's arrays, run by ONNX Runtime or by torch."""

    project_views: Callable[[Floats], Floats]
    match: Callable[[Text, Routes], Matches]


class Choice(NamedTuple):
    waypoint: int
    probability: float  # that this very waypoint is meant
    confidence: float  # that one within the success radius is


class Scored(NamedTuple):
    choices: list[Choice]  # the best first
    cuts: list[int]  # where further legs begin, if the words wander


class RouteScorer:
    def __init__(self, index: SiteIndex, model: Model, options: PlannerOptions, radius: float) -> None:
        self._index, self._model, self._options, self._radius = index, model, options, radius
        slots = np.arange(SLOTS * len(index.graph.viewpoints))
        parts = np.array_split(slots, -(-len(slots) // _SLOTS_AT_ONCE))
        self._views = np.concatenate([model.project_views(index.sights.views(part)) for part in parts])

    def score(self, words: Sequence[str], ways: Ways, heading: float, named: Mapping[int, float]) -> Scored:
        """`named` gives the shares of the waypoints that its goal's name may stand for."""
        index, said = self._index, self._index.read(words)
        likeliest = sorted(named, key=lambda waypoint: ways.metres[waypoint])[: self._options.horizon]
        tree = index.tree(ways, heading, self._options.horizon, said.keys, likeliest)
        ancestors = tree.ancestors().astype(np.float32)
        parts = self._views[tree.slots[:-1].T], tree.geometry, tree.reach, tree.parents, ancestors
        routes = Routes(*(part[None] for part in parts))
        matches = self._model.match(text_inputs([(said, index.sights, tree)]), routes)
        scores = np.log(route_odds(matches, ancestors.T[None])[0]) + matches.prior[0]
        if self._options.memory_weight and index.associations:
            remembered = index.associations.scores(words, tree, ancestors)
            scores = _NETWORK_SHARE * scores + self._options.memory_weight * remembered
        if named:
            shares = np.array([named.get(waypoint, 0.0) for waypoint in tree.waypoints.tolist()])
            scores = scores + np.log1p(np.exp(_NAME_BONUS) * shares / max(named.values()))
        odds = np.exp(scores - scores.max())
        cuts = [end + 1 for end in sentence_ends(words[: len(said.tokens)]) if matches.ends_leg[0, end] > 0]
        return Scored(self._choices(tree.waypoints, odds / odds.sum()), cuts)

    def _choices(self, waypoints: np.ndarray, probabilities: np.ndarray) -> list[Choice]:
        """The best has the most probability within the success radius, and some of its own."""
        likeliest = np.argsort(-probabilities, kind="stable")[:_CONSIDERED]
        goals, own = waypoints[likeliest].tolist(), probabilities[likeliest].tolist()
        apart = np.array([self._index.graph.distances_around(goal) for goal in goals])[:, waypoints]
        mass = np.minimum((apart < self._radius) @ probabilities, 1).tolist()
        choices = map(Choice, goals, own, mass)
        is_home = self._index.reader or self._index.associations
        share = _OWN_SHARE_AT_HOME if is_home else _OWN_SHARE_ELSEWHERE
        return sorted(choices, key=lambda choice: -choice.confidence - share * choice.probability)
