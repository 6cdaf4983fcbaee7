"""A route under construction, leg by leg, on the lanes that are open."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from edge_client.agents.interface import Lane
from edge_client.runtime.answers import Alternative, Plan
from shared.navigation.distances import Ways
from shared.navigation.graph import Graph

SURE_CONFIDENCE, SURE_PROBABILITY = 0.9, 0.8


def open_lanes(
    lanes: sparse.csr_array, waypoints: Collection[int], closed: Iterable[Lane]
) -> sparse.csr_array:
    """Without the `closed` ones, and those into these waypoints."""
    closed = list(closed)
    if not waypoints and not closed:
        return lanes
    size = lanes.shape[0]
    sources = np.repeat(np.arange(size), np.diff(lanes.indptr))
    shut = np.isin(lanes.indices, list(waypoints))
    shut |= np.isin(sources * size + lanes.indices, [a * size + b for a, b in closed])
    starts = np.searchsorted(sources[~shut], np.arange(size + 1)).astype(np.int32)
    return sparse.csr_array((lanes.data[~shut], lanes.indices[~shut], starts), lanes.shape)


@dataclass(frozen=True)
class Itinerary:
    graph: Graph
    lanes: sparse.csr_array
    route: tuple[int, ...]
    first_heading: float
    stops: tuple[int, ...] = ()
    confidence: float = 1.0
    probability: float = 1.0  # that each stop is the very waypoint that was meant
    doubt: str = ""
    is_cut_off: bool = False  # no way leads on

    @property
    def heading(self) -> float:
        return self._headings()[-1]

    def ways(self) -> Ways:
        here, are_all_open = self.route[-1], self.lanes is self.graph.lengths
        return self.graph.ways_from(here) if are_all_open else Ways.from_start(self.lanes, here)

    def to(self, goal: int, ways: Ways | None = None, *, halts: bool = True) -> "Itinerary":
        if self.is_cut_off:
            return self
        if not (path := (ways or self.ways()).path_to(goal)):
            ends = (self.graph.viewpoints[each] for each in (goal, self.route[-1]))
            return replace(self, doubt="{!r} cannot be reached from {!r}".format(*ends), is_cut_off=True)
        return replace(self, route=(*self.route, *path[1:]), stops=self.stops + (goal,) * halts)

    def weighed(self, probability: float, confidence: float, doubt: str = "") -> "Itinerary":
        probability, confidence = self.probability * probability, self.confidence * confidence
        return replace(self, probability=probability, confidence=confidence, doubt=self.doubt or doubt)

    def as_plan(self, others: Sequence["Itinerary"] = (), avoid: Iterable[int] = ()) -> Plan:
        shown = replace(self, route=self.route[:1], stops=(), confidence=0.0) if self.is_cut_off else self
        is_clear = shown.confidence >= SURE_CONFIDENCE and self.probability >= SURE_PROBABILITY
        reason = self.doubt or ("" if is_clear else "it could mean more than one place")
        yaws = (math.remainder(math.pi / 2 - heading, math.tau) for heading in shown._headings())
        places = self.graph.positions[list(shown.route)].tolist()
        return Plan(
            route=self._ids(shown.route),
            stops=self._ids(shown.stops),
            poses=[(x, y, z, yaw) for (x, y, z), yaw in zip(places, yaws, strict=True)],
            confidence=shown.confidence,
            sure=not reason,
            alternatives=[Alternative(self._ids(o.route), self._ids(o.stops), o.confidence) for o in others],
            reason=reason,
            avoid=tuple(self._ids(sorted(avoid))),
        )

    def _headings(self) -> list[float]:
        """On arrival at each waypoint. A lift does not turn the robot."""
        headings = [self.first_heading]
        for (x, y), (next_x, next_y) in pairwise(self.graph.positions[list(self.route), :2].tolist()):
            is_level = math.hypot(next_x - x, next_y - y) > 0.01
            headings.append(math.atan2(next_x - x, next_y - y) if is_level else headings[-1])
        return headings

    def _ids(self, waypoints: Iterable[int]) -> list[str]:
        return [self.graph.viewpoints[waypoint] for waypoint in waypoints]
