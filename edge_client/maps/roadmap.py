"""Lays few waypoints on an occupancy map: at junctions, before doors, in rooms, and over open floor."""

import math
from itertools import pairwise

import networkx as nx
import numpy as np

from edge_client.maps.free_space import FreeSpace, distance_to_segment
from edge_client.maps.medial_axis import medial_axis, prune
from edge_client.maps.open_floor import cover_open_floor
from edge_client.maps.places import Place, Roadmap
from edge_client.maps.thinning import chains, thin
from shared.errors import InputError

_WORTH_A_NOTE = 4.0  # square metres


def lay_roadmap(
    space: FreeSpace, spacing: float, inside: Place | None, notes: list[str], leeway: float = 0.4
) -> Roadmap:
    """Over the largest area that hangs together, or the one that holds the point `inside`.

    A link may stray from midway between the walls by the share `leeway` of the room there.
    """
    axis = medial_axis(space)
    _keep_one_area(axis, space, inside, notes)
    prune(axis)
    roadmap: Roadmap = nx.Graph()
    roadmap.add_nodes_from(axis.nodes[node]["at"] for node in nx.isolates(axis))
    for chain in chains(axis):
        points = [axis.nodes[node]["at"] for node in chain]
        nx.add_path(roadmap, _bends(points, [leeway * axis.nodes[node]["room"] for node in chain], space))
    roadmap.remove_edges_from(list(nx.selfloop_edges(roadmap)))
    thin(roadmap, space, spacing, leeway)
    for a, b in list(roadmap.edges):
        if (parts := math.ceil(math.dist(a, b) / spacing - 0.25)) > 1:
            roadmap.remove_edge(a, b)
            nx.add_path(roadmap, [a, *map(tuple, np.linspace(a, b, parts + 1)[1:-1].tolist()), b])
    cover_open_floor(roadmap, space, spacing)
    return roadmap


def _keep_one_area(axis: "nx.Graph[int]", space: FreeSpace, inside: Place | None, notes: list[str]) -> None:
    if not axis:
        raise InputError("the robot fits nowhere on it; check --radius, and the map's negate and resolution")
    at, room = nx.get_node_attributes(axis, "at"), nx.get_node_attributes(axis, "room")
    # Each node stands for a triangle with its base on a wall, about as high as the room there.
    areas = [(sum(map(room.__getitem__, a)) * space.gap, a) for a in nx.connected_components(axis)]
    areas.sort(key=lambda area: -area[0])
    kept = areas[0][1]
    if inside is not None:
        nearest = sorted(axis, key=lambda node: math.dist(at[node], inside) - room[node])[:100]
        if (seen := next((node for node in nearest if space.passable(inside, at[node])), None)) is None:
            raise InputError(f"the robot does not fit at --inside {inside[0]:g} {inside[1]:g}")
        kept = nx.node_connected_component(axis, seen)
    if others := [area for size, area in areas if size >= _WORTH_A_NOTE and area != kept]:
        x, y = at[max(others[0], key=room.__getitem__)]
        notes.append(
            f"free areas left out, as the robot cannot get there from the rest: {len(others)}. "
            f"A smaller --radius may join them; `--inside {x:.1f} {y:.1f}` takes the largest instead"
        )
    axis.remove_nodes_from(set(axis) - kept)


def _bends(points: list[Place], allowed: list[float], space: FreeSpace) -> list[Place]:
    """Douglas and Peucker's line, which may stray from each point by the metres allowed there."""
    line = np.array(points)
    kept, spans = {0, len(points) - 1}, [(0, len(points) - 1)]
    for first, last in spans:
        if last - first > 1:
            stray = distance_to_segment(line[first + 1 : last], line[first], line[last])
            if (stray > allowed[first + 1 : last]).any() or not space.passable(line[first], line[last]):
                kept.add(bend := first + 1 + int(stray.argmax()))
                spans += pairwise((first, bend, last))
    return [points[number] for number in sorted(kept)]
