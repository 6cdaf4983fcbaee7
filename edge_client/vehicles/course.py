"""A route with the map's rules, for one vehicle: its headings, speed limits, actions and halts."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from edge_client.vehicles.factsheet import Factsheet
from edge_client.vehicles.location import STOREY_METRES, label
from edge_client.vehicles.messages import VehicleError
from shared.site.model import Lane, Site
from shared.site.passages import Passage, find_passages
from shared.site.rules import Action, choose_actions

_CABIN_METRES = 1.0  # A lane to another floor whose ends are nearer than this in x and y is a lift.

HaltKind = Literal["stop", "pause", "door", "lift", "dock", "speed", "map"]


class Halt(Struct, frozen=True):
    """Why a vehicle stands between two orders."""

    kind: HaltKind
    reason: str

    @property
    def needs_person(self) -> bool:
        return self.kind not in ("pause", "map")


SPEED_HALT = Halt(
    "speed", "the way ahead has a speed limit, and the vehicle's factsheet says that it takes none"
)


class Edge(Struct, frozen=True, omit_defaults=True):
    lane: Lane
    max_speed: float | None = None  # m/s
    orientation: float | None = None  # radians from the direction of travel
    rotation_allowed: bool = True
    actions: tuple[Action, ...] = ()


class Node(Struct, frozen=True, omit_defaults=True):
    waypoint: str  # "" for the point in a lane at which the vehicle stands
    x: float
    y: float
    theta: float  # radians anticlockwise from +x
    floor: str
    map_id: str
    edge: Edge | None = None  # the one that leads here
    actions: tuple[Action, ...] = ()
    halts: tuple[Halt, ...] = ()  # A person must end these before the vehicle leaves the node.


@dataclass(frozen=True)
class Outfit:
    """What a course depends on in its vehicle."""

    name: str  # manufacturer/serial
    factsheet: Factsheet
    map_ids: dict[str, str]  # by floor


def lay_course(site: Site, route: Sequence[str], task: str, vehicle: Outfit, theta: float) -> list[Node]:
    """Returns a node for each waypoint of a leg. `task` is done at its stop, and it starts facing `theta`."""
    _check_floors(site, route, vehicle)
    actions, halts = _at_passages(site, route, vehicle.name)
    actions[len(route) - 1] += handling(site, route[-1], task, vehicle)
    nodes = []
    for index, waypoint in enumerate(site.waypoints[name] for name in route):
        edge = None
        if index:
            edge, theta = _edge(site, (route[index - 1], waypoint.id), vehicle.factsheet, theta)
            theta = theta if waypoint.rules.orientation is None else waypoint.rules.orientation
            actions[index][:0] = waypoint.rules.actions
        if index + 1 < len(route) and _would_speed(site, (waypoint.id, route[index + 1]), vehicle.factsheet):
            halts[index].append(SPEED_HALT)
        place = *waypoint.xy, math.remainder(theta, math.tau), waypoint.floor, vehicle.map_ids[waypoint.floor]
        nodes.append(Node(waypoint.id, *place, edge, tuple(actions[index]), tuple(halts[index])))
    return nodes


def handling(site: Site, stop: str, task: str, vehicle: Outfit) -> list[Action]:
    """Returns the actions with which the vehicle picks or drops by itself, or none if a person must."""
    if task not in ("pick", "drop") or any(a.action_type == task for a in site.waypoints[stop].rules.actions):
        return []
    if chosen := choose_actions(
        site.fixture_actions, "pick" if task == "pick" else "drop", stop, vehicle.name
    ):
        floor = site.waypoints[stop].floor
        return [
            each.filled_in({"name": stop, "from_floor": floor, "to_floor": floor}) for each in chosen.after
        ]
    return [Action(task)] if vehicle.factsheet.needed_parameters(task) == [] else []


def _check_floors(site: Site, route: Sequence[str], vehicle: Outfit) -> None:
    graph = site.graph
    heights = graph.positions[[graph.index[name] for name in route], 2]
    if not any(graph.floors) and heights.max() - heights.min() > STOREY_METRES:
        raise VehicleError(
            "the route climbs to another floor, and so to another map: give waypoints a `floor`"
        )
    for floor in (site.waypoints[name].floor for name in route):
        if floor not in vehicle.map_ids:
            raise VehicleError(
                f"the route crosses floor {floor!r}, and the vehicle's map id for it is not known",
                argument="map",
            )


def _edge(site: Site, lane: Lane, factsheet: Factsheet, theta: float) -> tuple[Edge, float]:
    """Returns a lane's edge, and how the vehicle faces at its end, so that it need not turn there."""
    rules, (start, end) = site.rules(lane), (site.waypoints[name] for name in lane)
    (x, y), (next_x, next_y), orientation = start.xy, end.xy, rules.orientation
    if math.dist(start.xy, end.xy) > (0.01 if start.floor == end.floor else _CABIN_METRES):
        travel = math.atan2(next_y - y, next_x - x)
        # Lanes are straight, so this is exact. It spares `orientationType`, which deafens some vehicles.
        if orientation is not None and rules.orientation_type == "GLOBAL":
            orientation -= travel
        theta = travel + (orientation or 0.0)
    orientation = None if orientation is None else math.remainder(orientation, math.tau)
    limit = rules.max_speed(factsheet.top_speed)
    return Edge(lane, limit, orientation, rules.rotation_allowed, rules.actions), theta


def _would_speed(site: Site, lane: Lane, factsheet: Factsheet) -> bool:
    limit = site.rules(lane).max_speed(factsheet.top_speed)
    return limit is not None and not factsheet.takes("maxSpeed") and limit < (factsheet.top_speed or math.inf)


def _at_passages(
    site: Site, route: Sequence[str], vehicle: str
) -> tuple[defaultdict[int, list[Action]], defaultdict[int, list[Halt]]]:
    """Returns the actions and the halts that doors, lifts and docks call for, by index in the route."""
    actions: defaultdict[int, list[Action]] = defaultdict(list)
    halts: defaultdict[int, list[Halt]] = defaultdict(list)
    passages = sorted([*find_passages(site, route), *_unmarked_lifts(site, route)], key=lambda p: p.before)
    for passage in passages:
        mapped = passage.actions(site, vehicle)
        for index, action in mapped or ():
            actions[index].append(action)
        if mapped is None:
            for index, reason in _requests_to_person(site, route, passage):
                halts[index].append(Halt(passage.fixture, reason))
    return actions, halts


def _unmarked_lifts(site: Site, route: Sequence[str]) -> Iterator[Passage]:
    for index, (a, b) in enumerate(pairwise(site.waypoints[name] for name in route)):
        if a.floor != b.floor and math.dist(a.xy, b.xy) < _CABIN_METRES and not a.rules.lift:
            yield Passage("lift", "", index, index, index + 1, a.floor, b.floor)


def _requests_to_person(site: Site, route: Sequence[str], passage: Passage) -> Iterator[tuple[int, str]]:
    it = f"the {passage.fixture} {passage.name!r}" if passage.name else f"the {passage.fixture}"
    waits = f"it waits at {label(site, route[passage.before])} for someone to"
    if passage.fixture != "lift":
        yield passage.before, f"{waits} {'open' if passage.fixture == 'door' else 'see it into'} {it}"
        return
    if passage.before < passage.inside:
        yield passage.before, f"{waits} call {it} and hold its door"
    if passage.from_floor != passage.to_floor:
        yield passage.inside, f"it waits in {it} for someone to take it to floor {passage.to_floor!r}"
