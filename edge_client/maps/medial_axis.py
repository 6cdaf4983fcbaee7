"""The lines midway between walls along which the robot fits: a Voronoi diagram of the walls' points.

Whatever the robot can reach, it can reach along these lines, so no door that is wide enough is lost.
"""

import math

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import Delaunay

from edge_client.maps.free_space import FreeSpace, distance_to_segment
from edge_client.maps.occupancy import FREE, Points

MIN_DEPTH = 0.7  # metres that a dead end must lead on for, to be a place and not a niche
# Towards a right-angled corner the axis runs 1.41 m for each metre of room that it loses.
_CORNER_SLOPE = 1.6


def medial_axis(space: FreeSpace) -> "nx.Graph[int]":
    """Nodes have their position `at`, and the `room` from there to the nearest wall."""
    if not len(space.walls):
        return nx.Graph()
    # Points on a grid share circles, which makes Qhull slow. The shift depends on the point alone.
    walls = space.walls + 1e-4 * np.sin(space.walls @ [[1298.98, 3934.6], [7823.3, 1113.5]])
    mesh = Delaunay(walls - walls.mean(axis=0))
    centres, room = _circumcircles(walls[mesh.simplices])
    fits = room >= space.margin
    fits[fits] = space.occupancy.at(centres[fits]) == FREE
    a, corner = np.nonzero(mesh.neighbors > np.arange(len(centres))[:, None])
    b, between = mesh.neighbors[a, corner], mesh.simplices[a, (corner + 1) % 3]
    a, b, between = (column[fits[a] & fits[b]] for column in (a, b, between))
    wide = distance_to_segment(walls[between], centres[a], centres[b]) >= space.margin
    axis: nx.Graph[int] = nx.Graph()
    nodes = zip(np.flatnonzero(fits).tolist(), centres[fits].tolist(), room[fits].tolist(), strict=True)
    axis.add_nodes_from((node, {"at": tuple(at), "room": free}) for node, at, free in nodes)
    axis.add_edges_from(zip(a[wide].tolist(), b[wide].tolist(), strict=True))
    return axis


def prune(axis: "nx.Graph[int]") -> None:
    """Removes the branches into corners and niches. Loops stay, and so do ways into rooms and corridors."""
    at, room = nx.get_node_attributes(axis, "at"), nx.get_node_attributes(axis, "room")
    places = set()
    # From the leaves inwards: how far the best branch behind a node leads on, and where it ends.
    behind = {node: (0.0, node) for node in axis}
    remaining = {node: set(axis[node]) for node in axis}
    leaves = [node for node in axis if len(remaining[node]) == 1]
    for leaf in leaves:
        for inner in remaining.pop(leaf):
            depth, end = behind[leaf]
            depth += math.dist(at[leaf], at[inner]) - _CORNER_SLOPE * (room[inner] - room[leaf])
            if depth >= MIN_DEPTH:
                places.add(end)
                depth = math.inf
            behind[inner] = max(behind[inner], (depth, end))
            remaining[inner].remove(leaf)
            if len(remaining[inner]) == 1:
                leaves.append(inner)
    places.add(max(axis, key=room.__getitem__))
    for leaf in (leaves := [node for node in axis if len(axis[node]) == 1]):
        if leaf not in places:
            inners = list(axis[leaf])
            axis.remove_node(leaf)
            leaves += [inner for inner in inners if len(axis[inner]) == 1]


def _circumcircles(triangles: Points) -> tuple[Points, NDArray[np.float64]]:
    first = triangles[:, 0]
    (bx, by), (cx, cy) = (triangles[:, 1] - first).T, (triangles[:, 2] - first).T
    b, c, area = bx * bx + by * by, cx * cx + cy * cy, bx * cy - by * cx
    offset = np.column_stack([cy * b - by * c, bx * c - cx * b]) / (2 * np.where(area, area, 1e-30))[:, None]
    return first + offset, np.linalg.norm(offset, axis=1)
