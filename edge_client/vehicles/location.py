"""Finds where in a site a vehicle stands, and which of the vehicle's maps each waypoint is on."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_client.vehicles.messages import Position, State, VehicleError
from shared.errors import InputError, did_you_mean
from shared.navigation.graph import Graph

AT_WAYPOINT_METRES = 0.3
NEAR_LANE_METRES = 1.5  # From farther off, a straight line to the lane's end may well cross a wall.
STOREY_METRES = 2.0  # Waypoints that differ more in height are on different floors, named or not.

Blocked = str | tuple[str, str]  # a waypoint, or a lane as (from, to)
Floors = Mapping[str, str]  # The vehicle's map id for each floor, where that is not the floor's name.


@dataclass(frozen=True)
class Location:
    position: Position
    entries: tuple[str, ...]  # the waypoint that it is at, or the ends of its lane that it may drive to
    at_waypoint: bool

    @property
    def waypoint(self) -> str:
        """The waypoint at which a plan should start."""
        return self.entries[0]

    @property
    def heading(self) -> float:
        """The vehicle's heading in radians clockwise from +y, as a planner takes it."""
        return (math.pi / 2 - self.position.theta) % math.tau


def parse_floors(options: Iterable[str]) -> dict[str, str]:
    floors = {}
    for option in options:
        floor, _, map_id = option.partition("=")
        if not floor or not map_id:
            raise InputError(f"--map {option[:80]!r} is not a floor and its map id, such as L2=upstairs")
        floors[floor] = map_id
    return floors


def map_ids(graph: Graph, route: Sequence[str], own_map: str, floors: Floors) -> list[str]:
    """Returns the vehicle's map id for each waypoint of the route."""
    numbers = [graph.index[waypoint] for waypoint in route]
    if not any(graph.floors) and np.ptp(graph.positions[numbers, 2]) > STOREY_METRES:
        raise VehicleError(
            "the route climbs to another floor, and so to another map: give waypoints a `floor`"
        )
    known, named = _known_map_ids(graph, own_map, floors), [graph.floors[number] for number in numbers]
    if unknown := [floor for floor in named if floor not in known]:
        raise VehicleError(f"the route crosses floor {unknown[0]!r}: give its map id with --map FLOOR=ID")
    return [known[floor] for floor in named]


def locate(graph: Graph, state: State, floors: Floors, blocked: Collection[Blocked] = ()) -> Location:
    """Returns where the vehicle stands, judged by the nearest lane.

    The nearest waypoint would not do, since it may be behind a wall or the wrong way along a one-way lane.
    """
    position = state.agv_position
    if position is None or not position.position_initialized:
        raise VehicleError("the vehicle does not know its position: localize it first")
    known, point = _known_map_ids(graph, position.map_id, floors), np.array([position.x, position.y])
    on_map = np.array([known.get(floor) == position.map_id for floor in graph.floors])
    # A lane from each waypoint to itself lets a waypoint without lanes be found too.
    lanes = np.array([(a, b) for a, others in enumerate(graph.neighbours) for b in (a, *others)])
    lanes = lanes[on_map[lanes].all(axis=1)]
    gaps, heights = _nearest_points(point, graph.positions[lanes])
    if gaps.min() > NEAR_LANE_METRES:
        raise VehicleError(
            f"the vehicle is off the site's map: ({position.x:.1f}, {position.y:.1f}) is {gaps.min():.1f} m "
            "from the nearest lane. Move it closer, or check that both use the same frame"
        )
    if np.ptp(heights[gaps <= NEAR_LANE_METRES]) > STOREY_METRES:
        raise VehicleError("the vehicle could be on either of two floors: give waypoints a `floor`")
    metres = np.where(on_map, np.linalg.norm(graph.positions[:, :2] - point, axis=1), np.inf)
    if metres.min() <= AT_WAYPOINT_METRES:
        return Location(position, (graph.viewpoints[metres.argmin()],), at_waypoint=True)
    # A vehicle beyond a waypoint is equally near to all of that waypoint's lanes, but is on none of them.
    beyond = metres.min() <= gaps.min() + 1e-6
    nearest = [(metres.argmin(),) * 2] if beyond else lanes[gaps <= gaps.min() + 1e-6].tolist()
    named = [
        (graph.viewpoints[a], graph.viewpoints[b]) for a, b in sorted(nearest, key=lambda n: metres[n[1]])
    ]
    entries = dict.fromkeys(b for a, b in named if (a, b) not in blocked and b not in blocked)
    if not entries:
        raise VehicleError(f"the vehicle is blocked on its way to {named[0][1]!r}, and cannot turn back")
    return Location(position, tuple(entries), at_waypoint=False)


def _known_map_ids(graph: Graph, own_map: str, floors: Floors) -> dict[str, str]:
    """Returns the map id of each floor that we can be sure of. The vehicle's own map is among them."""
    names = dict.fromkeys(graph.floors)
    if unknown := [floor for floor in floors if floor not in names]:
        raise InputError(
            f"--map: no floor is called {unknown[0]!r}; {did_you_mean(unknown[0], filter(None, names))}"
        )
    known = dict(floors)
    if len(names) == 1:
        known = {graph.floors[0]: own_map} | known
    elif own_map in names:  # The vehicle's maps have the names of the site's floors.
        known = {floor: floor for floor in names if floor} | known
    if own_map not in known.values():
        raise VehicleError(
            f"which floor is the vehicle's map {own_map!r}? Say so with --map FLOOR=ID; "
            f"the site has {', '.join(map(repr, list(names)[:12]))}"
        )
    return known


def _nearest_points(
    point: NDArray[np.float64], ends: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns how far each lane passes from the point, and at what height. `ends` is [lanes, 2, xyz]."""
    start, along = ends[:, 0], ends[:, 1] - ends[:, 0]
    share = ((point - start[:, :2]) * along[:, :2]).sum(axis=1) / (along[:, :2] ** 2).sum(axis=1).clip(1e-12)
    nearest = start + share.clip(0, 1)[:, None] * along
    return np.linalg.norm(nearest[:, :2] - point, axis=1), nearest[:, 2]
