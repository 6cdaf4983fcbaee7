"""Finds the waypoints that a place stands for: "the toilet upstairs", "the desk in the office"."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import dijkstra

from edge_client.agents.planner.reader.features import Role
from edge_client.agents.planner.reader.names import Waypoints
from edge_client.agents.planner.reader.reading import Place
from edge_client.agents.planner.reader.words import keys_of, read_words
from edge_client.agents.planner.scoring import SiteIndex
from shared.navigation.graph import Graph
from shared.navigation.words import split_words

_AS_NEAR_METRES, _NEAR_METRES, _STOREY_METRES = 0.5, 12.0, 1.5
_SPUR = 3  # moves from a corridor to the end of a room
_FLOOR = re.compile(r"(?:floor|level|storey) (\d+)|(\w+) (?:floor|level|storey)")
_ORDINALS = {
    word: str(number) for number, word in enumerate(("ground", "first", "second", "third", "fourth", "fifth"))
}


class Grounded(NamedTuple):
    members: list[Waypoints]  # of each name that is left; none if the place has no name here
    doubt: str = ""

    @property
    def waypoints(self) -> Waypoints:
        return frozenset().union(*self.members)


def ground(index: SiteIndex, place: Place, text: str, start: int) -> Grounded:
    """Returns the waypoints that have the place's name, and are where the instruction says that it is."""
    if not place.names:
        holders = [each for each in place.qualifiers if each.names]
        if holders and (holders[0].role is Role.inside or seen_at(index, place)):  # "the couch in room 101"
            return ground(index, holders[0], text, start)
        return Grounded(
            list(holders[0].members) if holders else [], unknown(place) * (not seen_at(index, place))
        )
    waypoints, doubt = sorted(place.waypoints), unknown(place) * place.is_partial
    if len(waypoints) > 1:
        waypoints = _on_its_floor(index, place, waypoints, " ".join(split_words(text)), start) or waypoints
    for qualifier in place.qualifiers:
        waypoints, fault = _qualified(index, place, waypoints, qualifier)
        doubt = doubt or fault
    return Grounded([kept for each in place.members if (kept := each.intersection(waypoints))], doubt)


def unknown(place: Place) -> str:
    return f"nothing here is known as {place.said!r}"


def seen_at(index: SiteIndex, place: Place) -> list[int]:
    """Returns the waypoints whose captions show the most of a thing."""
    return index.captioned_views.showing_all(split_words(place.said))


def door_of(graph: Graph, waypoint: int) -> int:
    """Returns where a room opens off the corridor: "left at the kitchen" is done there."""
    if (
        len(graph.neighbours[waypoint]) != 1
        or waypoint not in graph.neighbours[graph.neighbours[waypoint][0]]
    ):
        return waypoint
    before, here = waypoint, graph.neighbours[waypoint][0]
    for _ in range(_SPUR):
        onward = [each for each in graph.neighbours[here] if each != before]
        if len(onward) != 1:
            return here
        before, here = here, onward[0]
    return graph.neighbours[waypoint][0]


def _qualified(
    index: SiteIndex, place: Place, waypoints: list[int], qualifier: Place
) -> tuple[list[int], str]:
    """Returns those of the waypoints that are nearest to the qualifier, and a doubt if none is near it."""
    names = index.teaching.names
    if both := names.waypoints_of(names.look_up([*qualifier.words, *place.words])).intersection(waypoints):
        return sorted(both), ""
    if _FLOOR.search(qualifier.said.casefold()):
        return waypoints, ""
    if not (anchors := qualifier.waypoints or seen_at(index, qualifier)):
        return waypoints, unknown(qualifier)
    apart = _metres_from(index.graph, anchors)
    least = apart[waypoints].min()
    is_there = least <= _NEAR_METRES
    if is_there and qualifier.role is Role.inside and qualifier.names:
        # It is not in there if another named place lies between the two, or is much nearer.
        around = index.graph.distances_around(min(waypoints, key=apart.item))
        nearer = [
            w
            for w in np.flatnonzero(around < least).tolist()
            if index.graph.names[w] and w not in place.waypoints and w not in anchors
        ]
        is_there = all(
            min(around[w] + apart[w], 2 * around[w] + _AS_NEAR_METRES) > least + 1e-6 for w in nearer
        )
    fault = (
        f"no {place.said!r} is known {'in' if qualifier.role is Role.inside else 'near'} {qualifier.said!r}"
    )
    return [each for each in waypoints if apart[each] <= least + _AS_NEAR_METRES], fault * (not is_there)


def _metres_from(graph: Graph, waypoints: Iterable[int]) -> NDArray[np.float64]:
    """Returns the distances to the nearest of them, whichever way the lanes point."""
    return np.asarray(dijkstra(graph.lengths, directed=False, indices=list(waypoints), min_only=True))


def _on_its_floor(index: SiteIndex, place: Place, waypoints: list[int], text: str, start: int) -> list[int]:
    graph, floor = index.graph, _FLOOR.search(text)
    if floor and (said := floor[1] or floor[2]) != "this":
        names = index.teaching.names
        if named := names.waypoints_of(names.look_up([*read_words(floor[0]), *place.words])):
            return sorted(named)
        wanted = {*keys_of(said), _ORDINALS.get(said), re.sub(r"(?<=\d)(st|nd|rd|th)", "", said)}
        return [waypoint for waypoint in waypoints if wanted.intersection(keys_of(graph.floors[waypoint]))]
    heights = graph.positions[waypoints, 2]
    if floor:
        level = graph.positions[start, 2]
    elif way := re.search(r"\b(up|down)stairs\b", text):
        level = heights.max() if way[1] == "up" else heights.min()
    else:
        return waypoints
    return [
        each for each, height in zip(waypoints, heights, strict=True) if abs(height - level) < _STOREY_METRES
    ]
