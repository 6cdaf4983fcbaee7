"""A route under construction, and the plan that it becomes."""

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

SURE_CONFIDENCE = 0.9
_DOUBT = 0.5  # what is left of the confidence where there is a reason to doubt


def open_lanes(
    lanes: sparse.csr_array, waypoints: Collection[int], closed: Iterable[Lane]
) -> sparse.csr_array:
    """Returns the lanes without the `closed` ones, and without those into these waypoints."""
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
    """A route that grows leg by leg, on the lanes that are open."""

    graph: Graph
    lanes: sparse.csr_array
    route: tuple[int, ...]
    first_heading: float
    stops: tuple[int, ...] = ()
    actions: tuple[str, ...] = ()  # one for each stop
    confidence: float = 1.0
    probability: float = 1.0  # that each stop is the very waypoint that was meant
    reason: str = ""  # why it is unsure
    is_cut_off: bool = False  # no way leads on

    @property
    def heading(self) -> float:
        return self._headings()[-1]

    def ways(self) -> Ways:
        here, are_all_open = self.route[-1], self.lanes is self.graph.lengths
        return self.graph.ways_from(here) if are_all_open else Ways.from_start(self.lanes, here)

    def through(self, waypoint: int, ways: Ways | None = None) -> "Itinerary":
        if self.is_cut_off:
            return self
        if not (path := (ways or self.ways()).path_to(waypoint)):
            ends = (self.graph.viewpoints[each] for each in (waypoint, self.route[-1]))
            return self.cut_off("{!r} cannot be reached from {!r}".format(*ends))
        return replace(self, route=(*self.route, *path[1:]))

    def to(self, goal: int, action: str = "visit", ways: Ways | None = None) -> "Itinerary":
        """Goes on to a stop. One that it has just reached counts again only to drop what it picked up."""
        if self.stops[-1:] == self.route[-1:] == (goal,) and {action, self.actions[-1]} != {"pick", "drop"}:
            return self if action == "visit" else replace(self, actions=(*self.actions[:-1], action))
        return replace(self.through(goal, ways), stops=(*self.stops, goal), actions=(*self.actions, action))

    def cut_off(self, reason: str) -> "Itinerary":
        return replace(self, reason=reason, is_cut_off=True)

    def weighed(self, probability: float, confidence: float, reason: str = "") -> "Itinerary":
        """`reason` says what is in doubt, should the confidence be too low."""
        reason = self.reason or reason * (confidence < SURE_CONFIDENCE)
        return replace(
            self,
            probability=self.probability * probability,
            confidence=self.confidence * confidence,
            reason=reason,
        )

    def doubted(self, reason: str) -> "Itinerary":
        return self.weighed(1, _DOUBT, reason) if reason else self

    def as_plan(self, others: Sequence["Itinerary"] = (), avoid: Iterable[int] = ()) -> Plan:
        shown = (
            replace(self, route=self.route[:1], stops=(), actions=(), confidence=0.0)
            if self.is_cut_off
            else self
        )
        yaws = (math.remainder(math.pi / 2 - heading, math.tau) for heading in shown._headings())
        places = self.graph.positions[list(shown.route)].tolist()
        is_sure = shown.confidence >= SURE_CONFIDENCE
        return Plan(
            route=self._ids(shown.route),
            stops=self._ids(shown.stops),
            poses=[(x, y, z, yaw) for (x, y, z), yaw in zip(places, yaws, strict=True)],
            confidence=shown.confidence,
            sure=is_sure,
            alternatives=[Alternative(self._ids(o.route), self._ids(o.stops), o.confidence) for o in others],
            reason=self.reason or "it can be read in more than one way" * (not is_sure),
            avoid=tuple(self._ids(sorted(avoid))),
            actions=list(shown.actions),
        )

    def _headings(self) -> list[float]:
        """Returns the heading on arrival at each waypoint. A lift does not turn the robot."""
        headings = [self.first_heading]
        for (x, y), (next_x, next_y) in pairwise(self.graph.positions[list(self.route), :2].tolist()):
            is_level = math.hypot(next_x - x, next_y - y) > 0.01
            headings.append(math.atan2(next_x - x, next_y - y) if is_level else headings[-1])
        return headings

    def _ids(self, waypoints: Iterable[int]) -> list[str]:
        return [self.graph.viewpoints[waypoint] for waypoint in waypoints]
