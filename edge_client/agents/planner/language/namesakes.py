"""Which of the waypoints that fit a leg's goal are meant: "the toilet upstairs", "the printer by the lab"."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import dijkstra

from edge_client.agents.planner.language.english import ORDINALS
from edge_client.agents.planner.language.errands import Leg
from edge_client.agents.planner.language.words import normal_words
from shared.navigation.distances import Ways
from shared.navigation.graph import Graph

_AS_NEAR_METRES = 0.5
_STOREY_METRES = 1.5
_FLOOR = re.compile(r"(?:floor|level|storey) (\d+)|(\w+) (?:floor|level|storey)")


def meant(graph: Graph, leg: Leg, ways: Ways) -> list[int]:
    """The nearest first."""
    waypoints = sorted(
        leg.goal.waypoints if leg.goal else (), key=lambda each: (ways.metres.item(each), each)
    )
    if len(waypoints) < 2:
        return waypoints
    waypoints = _on_its_floor(graph, waypoints, " ".join(leg.words), ways.start) or waypoints
    for phrase in leg.near:
        if phrase.waypoints:
            apart = metres_from(graph, phrase.waypoints)
            least = apart[waypoints].min()
            waypoints = [each for each in waypoints if apart[each] <= least + _AS_NEAR_METRES]
    return waypoints[:1] if means_the_nearest(leg) and not leg.near else waypoints


def means_the_nearest(leg: Leg) -> bool:
    is_any = any(part.phrase is leg.goal and re.search(r"\b(an?|any)$", part.lead) for part in leg.parts)
    return is_any or not {"nearest", "closest"}.isdisjoint(leg.words)


def metres_from(graph: Graph, waypoints: Iterable[int]) -> NDArray[np.float64]:
    """To the nearest of them, whichever way the lanes point."""
    return np.asarray(dijkstra(graph.lengths, directed=False, indices=list(waypoints), min_only=True))


def _on_its_floor(graph: Graph, waypoints: list[int], text: str, start: int) -> list[int]:
    if floor := _FLOOR.search(text):
        said = floor[1] or floor[2]
        if said != "this":
            return [
                w for w in waypoints if {said, str(ORDINALS.get(said))} & {*normal_words(graph.floors[w])}
            ]
    heights = graph.positions[waypoints, 2]
    if floor:
        wanted = graph.positions[start, 2]
    elif way := re.search(r"\b(up|down)stairs\b", text):
        wanted = heights.max() if way[1] == "up" else heights.min()
    else:
        return waypoints
    return [
        each for each, height in zip(waypoints, heights, strict=True) if abs(height - wanted) < _STOREY_METRES
    ]
