"""Lays waypoints and lanes on an occupancy map: at junctions, before doors, in rooms and in halls.

It works in four stages:

    1. Find the medial axis, the lines midway between walls along which the robot fits. Whatever the robot
       can reach, it can reach along these lines, so no door that is wide enough is lost.
    2. Prune the axis's branches into corners and niches, and simplify the rest to straight lanes.
    3. Thin out the waypoints that directions have no use for, keeping every lane clear of the walls.
    4. Cover open floor, which the axis crosses by a single line, with more waypoints and short cuts.
"""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple, TypeAlias, TypeVar

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import Delaunay, KDTree

from edge_client.maps.occupancy import FREE, FreeSpace, Points, distance_to_segment
from shared.errors import InputError
from shared.site.model import MAX_WAYPOINTS, Site, Waypoint, both_ways

Place: TypeAlias = tuple[float, float]
Roadmap: TypeAlias = "nx.Graph[Place]"  # whose nodes are their own positions, as they have no ids yet


def link_length(a: Place, b: Place, _: object) -> float:
    """Returns a link's length, as a weight for networkx."""
    return math.dist(a, b)


def to_site(name: str, roadmap: Roadmap) -> Site:
    """Returns the roadmap as a site.

    Ids run in reading order, in bands of 3 m, to be easy to find in a picture.
    """
    places = sorted(roadmap, key=lambda place: (-round(place[1] / 3), place))
    ids = {place: f"w{number}" for number, place in enumerate(places, 1)}
    waypoints = [Waypoint(ids[x, y], (round(x, 3), round(y, 3))) for x, y in places]
    return Site.of(name, waypoints, both_ways((ids[a], ids[b]) for a, b in roadmap.edges))


_NEAR = 3.0  # metres within which a waypoint serves the floor, unless the spacing is larger
_FLOOR_SAMPLES = 40_000

_MIN_DEPTH = 0.7  # metres that a dead end must lead on for, or it is only a niche
# Towards a right-angled corner the axis runs 1.41 m for each metre of clearance that it loses.
_CORNER_SLOPE = 1.6

_Node = TypeVar("_Node", int, Place)

# Positions to try for a merged waypoint, as offsets from the midpoint of the two, the nearest first.
_MERGE_OFFSETS = np.array(sorted(product(range(-3, 4), repeat=2), key=lambda step: math.hypot(*step))) / 10

_DETOUR = 1.5  # a lane is added where the route without it is this many times as long; in a square, 1.41


class Coverage(NamedTuple):
    """How much of a map's floor a roadmap serves, in square metres."""

    floor: float
    left_out: float  # what is cut off, or far from every waypoint
    cut_off: float  # what the robot cannot get to from the roadmap
    cut_off_at: Place  # the most open point of that


def lay_roadmap(
    space: FreeSpace, spacing: float, inside: Place | None, leeway: float = 0.4
) -> tuple[Roadmap, Coverage]:
    """Returns the roadmap of the largest connected area, or of the area that holds the point `inside`.

    A lane may stray from the medial axis by the share `leeway` of the clearance there.
    """
    axis = _medial_axis(space)
    area = _main_area(axis, space, inside)
    floor, in_area, each = _sample_floor(space, axis, area)
    axis.remove_nodes_from(set(axis) - area)
    _prune(axis)
    roadmap: Roadmap = nx.Graph()
    roadmap.add_nodes_from(axis.nodes[node]["at"] for node in nx.isolates(axis))
    for chain in _chains(axis):
        points = [axis.nodes[node]["at"] for node in chain]
        allowed = [leeway * axis.nodes[node]["clearance"] for node in chain]
        nx.add_path(roadmap, _simplify_line(points, allowed, space))
    roadmap.remove_edges_from(list(nx.selfloop_edges(roadmap)))
    _thin(roadmap, space, spacing, leeway)
    for a, b in list(roadmap.edges):
        if (parts := math.ceil(math.dist(a, b) / spacing - 0.25)) > 1:
            roadmap.remove_edge(a, b)
            nx.add_path(roadmap, [a, *map(tuple, np.linspace(a, b, parts + 1)[1:-1].tolist()), b])
    _cover_open_floor(roadmap, space, spacing)
    reach = max(spacing, _NEAR)
    _cover_far_floor(roadmap, space, floor[in_area], reach)
    return roadmap, _coverage(roadmap, space, floor, in_area, each, reach)


def _main_area(axis: "nx.Graph[int]", space: FreeSpace, inside: Place | None) -> set[int]:
    if not axis:
        raise InputError(
            "the robot fits nowhere on it; check its radius, and the map's negate and resolution"
        )
    at, clearance = nx.get_node_attributes(axis, "at"), nx.get_node_attributes(axis, "clearance")
    if inside is None:
        # Each node stands for a triangle with its base on a wall, about as high as the clearance there.
        return max(nx.connected_components(axis), key=lambda area: sum(map(clearance.__getitem__, area)))
    nearest = sorted(axis, key=lambda node: math.dist(at[node], inside) - clearance[node])[:100]
    if (seen := next((node for node in nearest if space.passable(inside, at[node])), None)) is None:
        raise InputError(
            f"the robot does not fit at ({inside[0]:g}, {inside[1]:g}), the point inside the area"
        )
    return set(nx.node_connected_component(axis, seen))


def _sample_floor(
    space: FreeSpace, axis: "nx.Graph[int]", area: set[int]
) -> tuple[Points, NDArray[np.bool_], float]:
    """Returns evenly spread points of the floor, which are in the area, and the square metres of each.

    A point belongs with the node of the axis whose clear circle is nearest.
    """
    occupancy = space.occupancy
    free = occupancy.cells == FREE
    stride = math.ceil(math.sqrt(free.sum() / _FLOOR_SAMPLES))
    points = occupancy.to_world(np.argwhere(free[::stride, ::stride])[:, ::-1] * stride + 0.5)
    nodes = np.array(list(axis))
    at, clearance = (np.array([axis.nodes[node][key] for node in axis]) for key in ("at", "clearance"))
    # With this height, the nearest node in space is the one with the least of distance² - clearance².
    height = np.sqrt(clearance.max() ** 2 - clearance**2)
    nearest = KDTree(np.column_stack([at, height])).query(np.pad(points, ((0, 0), (0, 1))))[1]
    return points, np.isin(nodes, list(area))[nearest], (stride * occupancy.resolution) ** 2


def _cover_far_floor(roadmap: Roadmap, space: FreeSpace, floor: Points, reach: float) -> None:
    """Adds waypoints until the floor where the robot fits is within `reach` of one, as far as lanes allow."""
    places = list(roadmap)
    metres = KDTree(places).query(floor)[0]
    far, metres = floor[metres > reach], metres[metres > reach]
    clearance = space.clearance(far)
    fits = clearance >= 1.5 * space.margin
    far, clearance, open_ = far[fits], clearance[fits], np.ones(fits.sum(), bool)
    for number in np.argsort(-clearance, kind="stable"):
        if open_[number]:
            x, y = far[number].tolist()
            apart = np.linalg.norm(np.subtract(places, (x, y)), axis=1)
            around = [places[other] for other in np.argsort(apart)[:12]]
            seen = (
                each
                for each in around
                if space.passable((x, y), each) and not _crosses(roadmap, (x, y), each, around)
            )
            if neighbour := next(seen, None):
                roadmap.add_edge((x, y), neighbour)
                places.append((x, y))
            open_ &= np.linalg.norm(far - (x, y), axis=1) > (reach if neighbour else space.margin)


def _coverage(
    roadmap: Roadmap, space: FreeSpace, floor: Points, in_area: NDArray[np.bool_], each: float, reach: float
) -> Coverage:
    left_out = ~in_area | (KDTree(list(roadmap)).query(floor)[0] > reach)
    beyond = floor[~in_area]
    x, y = beyond[space.clearance(beyond).argmax()] if len(beyond) else (0.0, 0.0)
    return Coverage(len(floor) * each, float(left_out.sum() * each), len(beyond) * each, (float(x), float(y)))


def _simplify_line(points: list[Place], allowed: list[float], space: FreeSpace) -> list[Place]:
    """Returns the points that the Douglas-Peucker algorithm keeps, given a tolerance in metres at each."""
    line = np.array(points)
    kept, spans = {0, len(points) - 1}, [(0, len(points) - 1)]
    for first, last in spans:
        if last - first > 1:
            offset = distance_to_segment(line[first + 1 : last], line[first], line[last])
            if (offset > allowed[first + 1 : last]).any() or not space.passable(line[first], line[last]):
                kept.add(bend := first + 1 + int(offset.argmax()))
                spans += pairwise((first, bend, last))
    return [points[number] for number in sorted(kept)]


def _medial_axis(space: FreeSpace) -> "nx.Graph[int]":
    """Returns the part of the Voronoi diagram of the walls' points along which the robot fits.

    Each node has its position `at`, and its `clearance` from the nearest wall.
    """
    if not len(space.walls):
        return nx.Graph()
    # Points on a grid share circles, which makes Qhull slow. The shift depends on the point alone.
    walls = space.walls + 1e-4 * np.sin(space.walls @ [[1298.98, 3934.6], [7823.3, 1113.5]])
    mesh = Delaunay(walls - walls.mean(axis=0))
    centres, clearance = _circumcircles(walls[mesh.simplices])
    fits = clearance >= space.margin
    fits[fits] = space.occupancy.at(centres[fits]) == FREE
    a, corner = np.nonzero(mesh.neighbors > np.arange(len(centres))[:, None])
    b, between = mesh.neighbors[a, corner], mesh.simplices[a, (corner + 1) % 3]
    a, b, between = (column[fits[a] & fits[b]] for column in (a, b, between))
    wide = distance_to_segment(walls[between], centres[a], centres[b]) >= space.margin
    axis: nx.Graph[int] = nx.Graph()
    nodes = zip(np.flatnonzero(fits).tolist(), centres[fits].tolist(), clearance[fits].tolist(), strict=True)
    axis.add_nodes_from((node, {"at": tuple(at), "clearance": free}) for node, at, free in nodes)
    axis.add_edges_from(zip(a[wide].tolist(), b[wide].tolist(), strict=True))
    return axis


def _prune(axis: "nx.Graph[int]") -> None:
    """Removes the branches into corners and niches. Loops stay, and so do branches into rooms."""
    at, clearance = nx.get_node_attributes(axis, "at"), nx.get_node_attributes(axis, "clearance")
    kept_ends = set()
    # Working from the leaves inwards, this holds the depth and the end of the deepest branch behind a node.
    behind = {node: (0.0, node) for node in axis}
    remaining = {node: set(axis[node]) for node in axis}
    leaves = [node for node in axis if len(remaining[node]) == 1]
    for leaf in leaves:
        for inner in remaining.pop(leaf):
            depth, end = behind[leaf]
            depth += math.dist(at[leaf], at[inner]) - _CORNER_SLOPE * (clearance[inner] - clearance[leaf])
            if depth >= _MIN_DEPTH:
                kept_ends.add(end)
                depth = math.inf
            behind[inner] = max(behind[inner], (depth, end))
            remaining[inner].remove(leaf)
            if len(remaining[inner]) == 1:
                leaves.append(inner)
    kept_ends.add(max(axis, key=clearance.__getitem__))
    for leaf in (leaves := [node for node in axis if len(axis[node]) == 1]):
        if leaf not in kept_ends:
            inners = list(axis[leaf])
            axis.remove_node(leaf)
            leaves += [inner for inner in inners if len(axis[inner]) == 1]


def _circumcircles(triangles: Points) -> tuple[Points, NDArray[np.float64]]:
    """Returns the centre and the radius of the circle through each triangle's corners."""
    first = triangles[:, 0]
    (bx, by), (cx, cy) = (triangles[:, 1] - first).T, (triangles[:, 2] - first).T
    b, c, area = bx * bx + by * by, cx * cx + cy * cy, bx * cy - by * cx
    offset = np.column_stack([cy * b - by * c, bx * c - cx * b]) / (2 * np.where(area, area, 1e-30))[:, None]
    return first + offset, np.linalg.norm(offset, axis=1)


def _thin(roadmap: Roadmap, space: FreeSpace, spacing: float, leeway: float) -> None:
    close = min(spacing / 3, 1.0)

    def simplify() -> None:
        while _merge_close(roadmap, space, close) + _straighten(roadmap, space, leeway):
            pass

    simplify()
    _remove_small_loops(roadmap, close)
    simplify()


def _chains(axis: "nx.Graph[_Node]") -> Iterator[list[_Node]]:
    """Yields the runs of nodes between junctions and dead ends. A lone loop starts at any node."""
    ends = {node for node in axis if len(axis[node]) != 2} or {min(axis)}
    walked = set()
    for end in sorted(ends):
        for step in axis[end]:
            if (end, step) not in walked:
                chain = [end, step]
                while chain[-1] not in ends:
                    chain.append(next(node for node in axis[chain[-1]] if node != chain[-2]))
                walked.add((chain[-1], chain[-2]))
                yield chain


def _merge_close(roadmap: Roadmap, space: FreeSpace, close: float) -> int:
    """Merges close pairs of waypoints, such as those before facing doors, and returns how many went."""
    before = len(roadmap)
    for a, b in sorted(roadmap.edges, key=lambda lane: math.dist(*lane)):
        if roadmap.has_edge(a, b) and math.dist(a, b) < close and len(roadmap) > 2:
            others = sorted({*roadmap[a], *roadmap[b]} - {a, b})
            around = np.mean([a, b], axis=0) + close * _MERGE_OFFSETS
            choices = [(x, y) for x, y in around[space.clearance(around) >= space.margin].tolist()]
            # A junction stays where it is, so that a corridor stays straight.
            ends = sorted((a, b), key=lambda place: -len(roadmap[place]))
            first = int(len(roadmap[a]) == len(roadmap[b]))
            for place in [*choices[:first], *ends, *choices[first:]]:
                if place not in others and all(space.passable(place, other) for other in others):
                    roadmap.remove_nodes_from((a, b))
                    nx.add_star(roadmap, [place, *others])
                    break
    return before - len(roadmap)


def _straighten(roadmap: Roadmap, space: FreeSpace, leeway: float) -> int:
    """Removes the waypoints that are neither junctions nor corners, and returns how many went."""
    before = len(roadmap)
    for place in list(roadmap):
        if len(roadmap[place]) == 2:
            a, b = roadmap[place]
            offset = distance_to_segment(np.array(place), np.array(a), np.array(b))
            if offset < leeway * space.clearance([place])[0] and space.passable(a, b):
                roadmap.remove_node(place)
                roadmap.add_edge(a, b)
    return before - len(roadmap)


def _remove_small_loops(roadmap: Roadmap, close: float) -> None:
    """Keeps only the more direct of two routes round a pillar, or along one corridor."""
    needed: set[Place] = set()  # Without this, a room full of table legs would lose one loop after another.
    for chain in sorted(_chains(roadmap), key=_length, reverse=True):
        if chain[0] == chain[-1]:
            chain = chain[: 1 + int(np.linalg.norm(np.subtract(chain, chain[0]), axis=1).argmax())]
        if (
            len(chain) > 2
            and needed.isdisjoint(chain[1:-1])
            and (other := _parallel_route(roadmap, chain, close))
        ):
            roadmap.remove_nodes_from(chain[1:-1])
            needed.update(other)


def _parallel_route(roadmap: Roadmap, chain: list[Place], close: float) -> list[Place]:
    """Returns another route between the chain's ends that is hardly longer and stays near it, or []."""
    length = _length(chain)
    if len(chain) == 3 and length > 1.15 * math.dist(chain[0], chain[-1]):
        return []  # A corner keeps its waypoint.
    rest = nx.restricted_view(roadmap, chain[1:-1], [])
    route = nx.single_source_dijkstra_path(rest, chain[0], length + close, link_length).get(chain[-1])
    if not route:
        return []
    line = np.array(route)
    apart = distance_to_segment(np.array(chain)[:, None], line[:-1], line[1:]).min(axis=1).max()
    return route if apart < close or length + _length(route) < 7.5 * close else []


def _length(chain: list[Place]) -> float:
    return sum(math.dist(a, b) for a, b in pairwise(chain))


def _cover_open_floor(roadmap: Roadmap, space: FreeSpace, spacing: float) -> None:
    on_axis = list(roadmap)
    margin = max(spacing / 4, space.margin)
    grid = _grid(space, spacing)
    grid = grid[space.clearance(grid) >= margin]
    if len(on_axis) + len(grid) > MAX_WAYPOINTS:
        raise InputError(f"it needs more than {MAX_WAYPOINTS:,} waypoints; give a larger spacing")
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
    """Returns points `spacing` apart in rows along the map's sides.

    They are counted from the frame's origin, so a map that grows keeps its waypoints.
    """
    occupancy = space.occupancy
    step, zero = spacing / occupancy.resolution, occupancy.to_cells([0.0, 0.0])
    walls = (occupancy.to_cells(space.walls) - zero) / step
    low, high = np.floor(walls.min(axis=0)), np.ceil(walls.max(axis=0))
    if np.prod(high - low) > 10 * MAX_WAYPOINTS:
        raise InputError("it is too large for this spacing; give a larger one, or check its resolution")
    columns, rows = np.meshgrid(*map(np.arange, low, high))
    return occupancy.to_world((np.column_stack([columns.ravel(), rows.ravel()]) + 0.5) * step + zero)


def _crosses(roadmap: Roadmap, a: Place, b: Place, around: list[Place]) -> bool:
    """Returns whether a lane from a to b would cross another lane, or pass close by a waypoint."""
    others = np.array([place for place in around if place not in (a, b)]).reshape(-1, 2)
    if (distance_to_segment(others, np.array(a), np.array(b)) < 0.1 * math.dist(a, b)).any():
        return True
    return any(
        _side(a, b, p) * _side(a, b, q) < 0 and _side(p, q, a) * _side(p, q, b) < 0
        for p, q in roadmap.edges(around)
    )


def _side(a: Place, b: Place, point: Place) -> float:
    """Returns a number that is positive if the point is left of the line from a to b."""
    return (b[0] - a[0]) * (point[1] - a[1]) - (b[1] - a[1]) * (point[0] - a[0])
