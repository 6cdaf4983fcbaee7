"""Graphs whose nodes are their own positions, as they are before waypoints have ids."""

import math
from typing import TypeAlias

import networkx as nx

from edge_client.maps.lanes import both_ways, with_lanes
from edge_client.maps.waypoint_file import Waypoint

Place: TypeAlias = tuple[float, float]
Roadmap: TypeAlias = "nx.Graph[Place]"


def link_length(a: Place, b: Place, _: object) -> float:
    """A weight for networkx."""
    return math.dist(a, b)


def to_waypoints(roadmap: Roadmap) -> list[Waypoint]:
    """Numbered in reading order, in bands of 3 m, so that a number is easy to find in a picture."""
    places = sorted(roadmap, key=lambda place: (-round(place[1] / 3), place))
    ids = {place: f"w{number}" for number, place in enumerate(places, 1)}
    waypoints = [{"id": ids[x, y], "position": [round(x, 3), round(y, 3)]} for x, y in places]
    return with_lanes(waypoints, both_ways((ids[a], ids[b]) for a, b in roadmap.edges))
