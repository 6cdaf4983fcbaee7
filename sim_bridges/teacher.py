"""The teacher, which gives the right action and the distance to go, wherever an agent has strayed.

Where the reference path is a shortest one, as in R2R, the teacher heads for the goal. Where it is not, as in
RxR and R4R, it heads for each of the path's viewpoints in turn, so a short cut earns nothing.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shared.navigation.distances import Metres
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.observation import ObservationBatch
from shared.weights import Floats
from sim_bridges.graph_sim import Ints

STOP = 0  # any other action is 1 + a candidate's slot
_REJOIN_WITHIN = 3  # an agent that meets the path this few viewpoints ahead need not go back
_IN_ORDER = slice(None)


class Route(NamedTuple):
    """The viewpoints that the teacher leads an agent through in one episode."""

    graph: Graph
    waypoints: Ints  # viewpoint numbers to reach in order, the goal last
    remaining: Metres  # from each of those to the goal, by way of the later ones

    @classmethod
    def of(cls, graph: Graph, episode: Episode) -> "Route":
        path = episode.path
        is_shortest = graph.length(path) <= graph.distance(path[0], path[-1]) + 1e-6
        # Crossing a lane of no length brings the goal no nearer, so the teacher would go back and forth.
        followed = path[-1:] if is_shortest and graph.lengths.data.all() else path
        legs = [*(graph.distance(a, b) for a, b in pairwise(followed)), 0.0]
        return cls(graph, np.array([graph.index[v] for v in followed]), np.cumsum(legs[::-1])[::-1])

    def to_go(self, target: int) -> Metres:
        """Returns the metres from each viewpoint to the goal, by way of waypoint `target` and the rest."""
        return self.graph.distances_to(self.waypoints.item(target)) + self.remaining.item(target)


class Advice(NamedTuple):
    actions: Ints  # [B]
    to_go: Floats  # [B] metres; infinite where one-way lanes have cut an agent off, which should then stop


class Teacher:
    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes = routes
        self._last = np.array([len(route.waypoints) - 1 for route in routes])
        self._waypoints = np.full((len(routes), self._last.max() + _REJOIN_WITHIN), -1)
        for row, route in enumerate(routes):
            self._waypoints[row, : len(route.waypoints)] = route.waypoints
        self._next = np.zeros(len(routes), np.int64)
        # Distances are kept only to each agent's next waypoint. In a large site, all would not fit in memory.
        self._to_go = np.zeros(
            (len(routes), max(len(route.graph.viewpoints) for route in routes)), np.float32
        )
        self._measured_to = np.full(len(routes), -1)

    def advise(self, rows: Ints, around: ObservationBatch, places: Ints | slice = _IN_ORDER) -> Advice:
        """Returns the advice for the agents on the routes `rows`, which are at `places` in `around`.

        Call it once at each step, because it records the waypoints that the agents reach.
        """
        here, candidates, last = around.viewpoint[places], around.candidates[places], self._last[rows]
        ahead = self._next[rows, None] + np.arange(_REJOIN_WITHIN)
        met = self._waypoints[rows[:, None], ahead] == here[:, None]
        after = np.where(met.any(1), ahead[:, 0] + met.argmax(1) + 1, ahead[:, 0])
        target = self._next[rows] = np.minimum(after, last)
        for row in rows[self._measured_to[rows] != target].tolist():
            metres = self._routes[row].to_go(self._next.item(row))
            self._to_go[row, : len(metres)] = metres
        self._measured_to[rows] = target
        cost = around.bearings[places, :, 2] + self._to_go[rows[:, None], candidates]
        # The waypoint itself wins a tie with a detour through a viewpoint in line with it.
        cost -= 1e-3 * (candidates == self._waypoints[rows, target][:, None])
        best = np.where(candidates >= 0, cost, np.inf).argmin(1)
        to_go = self._to_go[rows, here]
        return Advice(np.where((after > last) | np.isinf(to_go), STOP, 1 + best), to_go)
