"""Finds where in a site a vehicle stands, and which of the vehicle's maps each floor is."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_client.vehicles.messages import Position, State, VehicleError
from shared.errors import InputError, did_you_mean
from shared.site.model import Lane, Site, Waypoint

AT_WAYPOINT_METRES = 0.3
ARRIVAL_METRES = 0.75  # A vehicle that says it has reached a waypoint must be this near to it.
NEAR_LANE_METRES = 1.5  # From farther off, a straight line to the lane's end may well cross a wall.
STOREY_METRES = 2.0  # Waypoints that differ more in height are on different floors, named or not.

Blocked = str | Lane  # a waypoint or a lane
Floors = Mapping[str, str]  # The vehicle's map id for each floor, where that is not the floor's name.


class NoWayError(VehicleError):
    """The site's map, as it is now, has no way for the vehicle."""


@dataclass(frozen=True)
class Location:
    position: Position | None  # None if the vehicle knows only its last node
    # The waypoints at which a route may start, the nearest first, each with the one that then lies behind
    # the vehicle. That is the same waypoint, unless the vehicle stands in a lane.
    entries: Mapping[str, str]
    at_waypoint: bool

    @classmethod
    def at(cls, waypoint: str, position: Position | None = None) -> "Location":
        return cls(position, {waypoint: waypoint}, at_waypoint=True)

    @property
    def waypoint(self) -> str:
        return next(iter(self.entries))

    @property
    def heading(self) -> float:
        """The vehicle's heading in radians clockwise from +y, as a planner takes it."""
        return (math.pi / 2 - self.position.theta) % math.tau if self.position else 0.0


def label(site: Site, place: Blocked) -> str:
    """Returns what a message calls a waypoint or a lane.

    One without a name is told by the nearest named waypoint of its floor, and by its id if there is none.
    """
    if not isinstance(place, str):
        start, end = (site.waypoints.get(each) for each in place)
        if start and end and not (start.names or end.names) and (near := _near_a_name(site, start)):
            return f"a lane {near}"
        if start and end and bool(start.names) != bool(end.names):
            return f"a lane from {start.names[0]!r}" if start.names else f"a lane to {end.names[0]!r}"
        return f"the lane from {label(site, place[0])} to {label(site, place[1])}"
    if (waypoint := site.waypoints.get(place)) is None:
        return "a deleted waypoint"
    if waypoint.names:
        return repr(waypoint.names[0])
    return f"a waypoint {near}" if (near := _near_a_name(site, waypoint)) else repr(place)


def _near_a_name(site: Site, waypoint: Waypoint) -> str:
    named = (each for each in site.waypoints.values() if each.names and each.floor == waypoint.floor)
    found = min(((math.dist(each.xy, waypoint.xy), each.names[0]) for each in named), default=None)
    return f"{max(found[0], 1):.0f} m from {found[1]!r}" if found else ""


def map_ids(site: Site, position: Position | None, floors: Floors) -> dict[str, str]:
    """Returns the map id of each floor that we can be sure of. The vehicle's own map is among them."""
    names = dict.fromkeys(site.graph.floors)
    if unknown := [floor for floor in floors if floor not in names]:
        advice = did_you_mean(unknown[0], filter(None, names))
        raise InputError(f"a map id is given, but no floor is called {unknown[0]!r}; {advice}")
    own_map, known = position.map_id if position else None, dict(floors)
    if own_map == "":  # The vehicle does not tell its maps apart.
        return dict.fromkeys(names, "") | known
    if own_map is None or (own_map in names and len(names) > 1):
        known = {floor: floor for floor in names} | known
    elif len(names) == 1:
        known = dict.fromkeys(names, own_map) | known
    if own_map and own_map not in known.values():
        listed = ", ".join(map(repr, list(names)[:12]))
        raise VehicleError(
            f"it is not known which floor the vehicle's map {own_map!r} is; the site has {listed}",
            argument="map",
        )
    return known


def floors_under(site: Site, position: Position, last_node: str, floors: Floors) -> set[str]:
    """Returns the floors that the vehicle may be on. Without a map id, its last node must tell."""
    known = map_ids(site, position, floors)
    if position.map_id or len(known) == 1:
        return {floor for floor, map_id in known.items() if position.map_id in (map_id, "")}
    return {site.waypoints[last_node].floor} if last_node in site.waypoints else set(known)


def locate(
    site: Site, state: State, floors: Floors, blocked: Collection[Blocked] = (), sent_to: str = ""
) -> Location:
    """Returns where the vehicle stands, judged by the nearest lane. It may have been `sent_to` a waypoint.

    The nearest waypoint would not do, since it may be behind a wall or the wrong way along a one-way lane.
    """
    position, graph = state.agv_position, site.graph
    if position is None and state.last_node_id in site.waypoints:
        return Location.at(state.last_node_id)
    if position is None:
        node = (
            f"its last node {state.last_node_id!r} is no waypoint" if state.last_node_id else "no last node"
        )
        raise NoWayError(f"the vehicle reports no position, and {node}")
    if not position.position_initialized:
        raise VehicleError("the vehicle does not know its position: localize it first")
    possible = floors_under(site, position, state.last_node_id, floors)
    on_map, point = (
        np.array([floor in possible for floor in graph.floors]),
        np.array([position.x, position.y]),
    )
    metres = np.where(on_map, np.linalg.norm(graph.positions[:, :2] - point, axis=1), np.inf)
    if sent_to in graph.index and metres[graph.index[sent_to]] <= ARRIVAL_METRES:
        return Location.at(sent_to, position)
    lanes = _all_lanes(site)
    lanes = lanes[on_map[lanes].all(axis=1)]
    gaps, heights = _nearest_points(point, graph.positions[lanes])
    if gaps.min() > NEAR_LANE_METRES:
        raise NoWayError(
            f"the vehicle is off the site's map: ({position.x:.1f}, {position.y:.1f}) is {gaps.min():.1f} m "
            "from the nearest lane. Move it closer, or check that both use the same frame"
        )
    is_near = gaps <= NEAR_LANE_METRES
    if not position.map_id and len({graph.floors[each] for each in lanes[is_near].flat}) > 1:
        raise VehicleError("the vehicle could be on either of two floors, and reports no map id")
    if np.ptp(heights[is_near]) > STOREY_METRES and (position.map_id or len(possible) == 1):
        raise VehicleError("the vehicle could be on either of two floors: give waypoints a `floor`")
    # A vehicle beyond a waypoint is equally near to all of that waypoint's lanes, but is on none of them.
    closest, is_beyond = graph.viewpoints[metres.argmin()], metres.min() <= gaps.min() + 1e-6
    if metres.min() <= AT_WAYPOINT_METRES:
        return Location.at(closest, position)
    nearest = sorted(lanes[gaps <= gaps.min() + 1e-6].tolist(), key=lambda lane: metres[lane[1]])
    named = (
        [(closest, closest)]
        if is_beyond
        else [(graph.viewpoints[a], graph.viewpoints[b]) for a, b in nearest]
    )
    return Location(position, _ways_out(site, named, blocked), at_waypoint=False)


def _ways_out(site: Site, lanes: list[Lane], blocked: Collection[Blocked]) -> dict[str, str]:
    """Returns the entries of a vehicle in these lanes. It leaves a closed one by the nearer end."""
    free = [(a, b) for a, b in lanes if (a, b) not in blocked and b not in blocked]
    if not free:
        raise VehicleError(
            f"the vehicle is blocked on its way to {label(site, lanes[0][1])}, and cannot turn back"
        )
    return {b: a for a, b in [lane for lane in free if lane in site.lanes] or free[:1]}


def _all_lanes(site: Site) -> NDArray[np.int64]:
    """Returns the open and the closed lanes by number, and one from each waypoint to itself."""
    graph, numbers = site.graph, np.arange(len(site.waypoints))
    starts = np.repeat(numbers, np.diff(graph.lengths.indptr))
    closed = np.array([(graph.index[a], graph.index[b]) for a, b in site.closed], np.int64).reshape(-1, 2)
    return np.vstack([np.c_[starts, graph.lengths.indices], closed, np.c_[numbers, numbers]])


def _nearest_points(
    point: NDArray[np.float64], ends: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns how far each lane passes from the point, and at what height. `ends` is [lanes, 2, xyz]."""
    start, along = ends[:, 0], ends[:, 1] - ends[:, 0]
    share = ((point - start[:, :2]) * along[:, :2]).sum(axis=1) / (along[:, :2] ** 2).sum(axis=1).clip(1e-12)
    nearest = start + share.clip(0, 1)[:, None] * along
    return np.linalg.norm(nearest[:, :2] - point, axis=1), nearest[:, 2]
