"""The medial axis crosses a hall by one line. This adds waypoints over the rest of it, and short cuts."""

import math

import networkx as nx
import numpy as np
from scipy.spatial import KDTree

from edge_client.maps.free_space import FreeSpace, distance_to_segment
from edge_client.maps.occupancy import Points
from edge_client.maps.places import Place, Roadmap, link_length
from shared.errors import InputError
from sim_bridges.data.graphs import MAX_VIEWPOINTS

_DETOUR = 1.5  # a link is added where the way round is this many times as long; a square's is 1.41


def cover_open_floor(roadmap: Roadmap, space: FreeSpace, spacing: float) -> None:
    on_axis = list(roadmap)
    margin = max(spacing / 4, space.margin)
    grid = _grid(space, spacing)
    grid = grid[space.clearance(grid) >= margin]
    if len(on_axis) + len(grid) > MAX_VIEWPOINTS:
        raise InputError(f"it needs more than {MAX_VIEWPOINTS:,} waypoints; give a larger --spacing")
    near = KDTree(on_axis).query_ball_point(grid, 0.8 * spacing)
    for (x, y), numbers in zip(grid.tolist(), near, strict=True):
        if not any(space.passable((x, y), on_axis[number]) for number in numbers):
            roadmap.add_node((x, y))
    places = list(roadmap)
    tree = KDTree(places)
    pairs = [(places[a], places[b]) for a, b in tree.query_pairs(2 * spacing)]
    for a, b in sorted(pairs, key=lambda pair: (round(math.dist(*pair), 6), pair)):
        if roadmap.has_edge(a, b) or not space.passable(a, b, margin):
            continue
        around = [places[number] for number in tree.query_ball_point(a, 3 * spacing)]
        reached = nx.single_source_dijkstra_path_length(roadmap, a, _DETOUR * math.dist(a, b), link_length)
        if b not in reached and not _crosses(roadmap, a, b, around):
            roadmap.add_edge(a, b)
    roadmap.remove_nodes_from(set(roadmap) - nx.node_connected_component(roadmap, on_axis[0]))


def _grid(space: FreeSpace, spacing: float) -> Points:
    """Square to the map, and counted from the frame's origin: a map that grows keeps its waypoints."""
    occupancy = space.occupancy
    step, zero = spacing / occupancy.resolution, occupancy.to_cells([0.0, 0.0])
    walls = (occupancy.to_cells(space.walls) - zero) / step
    low, high = np.floor(walls.min(axis=0)), np.ceil(walls.max(axis=0))
    if np.prod(high - low) > 10 * MAX_VIEWPOINTS:
        raise InputError("it is too large for this --spacing; give a larger one, or check its resolution")
    columns, rows = np.meshgrid(*map(np.arange, low, high))
    return occupancy.to_world((np.column_stack([columns.ravel(), rows.ravel()]) + 0.5) * step + zero)


def _crosses(roadmap: Roadmap, a: Place, b: Place, around: list[Place]) -> bool:
    """Whether a link from a to b would cross another, or brush past a waypoint."""
    others = np.array([place for place in around if place not in (a, b)]).reshape(-1, 2)
    if (distance_to_segment(others, np.array(a), np.array(b)) < 0.1 * math.dist(a, b)).any():
        return True
    return any(
        _side(a, b, p) * _side(a, b, q) < 0 and _side(p, q, a) * _side(p, q, b) < 0
        for p, q in roadmap.edges(around)
    )


def _side(a: Place, b: Place, point: Place) -> float:
    return (b[0] - a[0]) * (point[1] - a[1]) - (b[1] - a[1]) * (point[0] - a[0])
