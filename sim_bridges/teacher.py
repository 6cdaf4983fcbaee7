"""The teacher: the right action, and the way still to go, wherever an agent has strayed.

Where the reference path is a shortest one, as in R2R, the teacher heads for the goal. Where it is not, as in
RxR and R4R, it heads for each of the path's viewpoints in turn, so a short cut earns nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.observation import Surroundings
from shared.weights import Floats
from sim_bridges.graph_sim import Ints

STOP = 0  # any other action is 1 + a candidate's slot
_REJOIN_WITHIN = 3  # an agent that meets the path this few viewpoints ahead need not go back
_IN_ORDER = slice(None)


class Route(NamedTuple):
    waypoints: Ints  # viewpoint numbers to reach in order, the goal last
    to_go: Floats  # [waypoints, viewpoints]: metres to that waypoint and on through the rest

    @classmethod
    def of(cls, graph: Graph, episode: Episode) -> "Route":
        path = episode.path
        is_shortest = graph.length(path) <= graph.distance(path[0], path[-1]) + 1e-6
        waypoints = np.array([graph.index[v] for v in (path[-1:] if is_shortest else path)])
        legs = np.append(graph.distances[waypoints[:-1], waypoints[1:]], 0)
        rest = np.cumsum(legs[::-1])[::-1]
        return cls(waypoints, (graph.distances[waypoints] + rest[:, None]).astype(np.float32))


class Advice(NamedTuple):
    actions: Ints  # [B]
    to_go: Floats  # [B] metres


class Teacher:
    def __init__(self, routes: Sequence[Route]) -> None:
        self._last = np.array([len(route.waypoints) - 1 for route in routes])
        self._waypoints = np.full((len(routes), self._last.max() + _REJOIN_WITHIN), -1)
        viewpoints = max(route.to_go.shape[1] for route in routes)
        self._to_go = np.zeros((len(routes), self._last.max() + 1, viewpoints), np.float32)
        for row, (waypoints, to_go) in enumerate(routes):
            self._waypoints[row, : len(waypoints)] = waypoints
            self._to_go[row, : len(waypoints), : to_go.shape[1]] = to_go
        self._next = np.zeros(len(routes), np.int64)

    def advise(self, rows: Ints, around: Surroundings, places: Ints | slice = _IN_ORDER) -> Advice:
        """For the agents on these routes, at these places in `around`.

        Call it once at each step: it notes the waypoints that they reach.
        """
        here, candidates, last = around.viewpoint[places], around.candidates[places], self._last[rows]
        ahead = self._next[rows, None] + np.arange(_REJOIN_WITHIN)
        met = self._waypoints[rows[:, None], ahead] == here[:, None]
        after = np.where(met.any(1), ahead[:, 0] + met.argmax(1) + 1, ahead[:, 0])
        target = self._next[rows] = np.minimum(after, last)
        cost = around.bearings[places, :, 2] + self._to_go[rows[:, None], target[:, None], candidates]
        # The waypoint itself wins a tie with a detour through a viewpoint in line with it.
        cost -= 1e-3 * (candidates == self._waypoints[rows, target][:, None])
        best = np.where(candidates >= 0, cost, np.inf).argmin(1)
        return Advice(np.where(after > last, STOP, 1 + best), self._to_go[rows, target, here])
