"""Finds plans and ways from where a vehicle stands, which may be in the middle of a lane."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Protocol

from edge_client.runtime.answers import Plan
from edge_client.vehicles.location import Blocked, Location, NoWayError, label
from edge_client.vehicles.messages import VehicleError
from shared.site.model import Lane, Site

Route = tuple[str, ...]


class Planner(Protocol):
    """What driving needs of a planner. `Policy` implements it."""

    @property
    def site(self) -> Site: ...

    def plan(self, instruction: str, start: str, heading: float = ...) -> Plan: ...

    def reroute(
        self, stops: Sequence[str], start: str, heading: float = ..., blocked: Sequence[Blocked] = ...
    ) -> Plan: ...


def plan_from(planner: Planner, instruction: str, start: Location) -> Plan:
    """Returns the plan for an instruction, which leaves the vehicle's lane by the better end."""
    return _best(planner.site, start, lambda entry: planner.plan(instruction, entry, start.heading))


def plan_to(planner: Planner, instruction: str, start: Location, meant: Plan) -> Plan:
    """Returns a plan from another start to the stops that someone has confirmed."""
    fresh, site = plan_from(planner, instruction, start), planner.site
    if fresh.stops == meant.stops:  # Its route keeps to what the instruction says about the way.
        return fresh
    if not {*meant.stops} <= site.waypoints.keys():
        raise NoWayError("one of its stops is no longer on the map")
    avoid = [
        each for each in meant.avoid if each in site.waypoints and each not in (*start.entries, *meant.stops)
    ]
    shown = (each.route[1:] for each in fresh.alternatives if each.stops == meant.stops)
    through = next(shown, None) or meant.stops

    def plan_at(entry: str) -> Plan:
        found = planner.reroute(through, entry, start.heading, avoid)
        return replace(found, stops=meant.stops) if found.stops else found

    way = _best(site, start, plan_at)
    if not way.stops:
        raise NoWayError(f"no open lanes lead to {', then '.join(label(site, stop) for stop in meant.stops)}")
    return replace(meant, route=way.route, poses=way.poses, alternatives=[])


def metres_along(site: Site, start: Location, route: Sequence[str]) -> float:
    first = site.waypoints[route[0]].xy
    return (start.position.metres_to(*first) if start.position else 0.0) + site.graph.length(route)


def metres_to_first_stop(site: Site, start: Location, plan: Plan) -> float:
    return metres_along(site, start, split_at_stops(plan.route, plan.stops)[0]) if plan.stops else math.inf


def split_at_stops(route: Sequence[str], stops: Sequence[str]) -> list[Route]:
    """Returns each stop's part of the route, which ends at its first visit. The goal is the last waypoint."""
    if not stops or not route or stops[-1] != route[-1]:
        raise VehicleError("the plan leads to no goal")
    ends = [0]
    for stop in stops[:-1]:
        if stop not in route[ends[-1] :]:
            raise VehicleError(f"the plan's route does not pass its stop {stop!r} in order")
        ends.append(route.index(stop, ends[-1]))
    return [tuple(route[first : last + 1]) for first, last in pairwise([*ends, len(route) - 1])]


def first_obstacle(site: Site, route: Sequence[str], blocked: Collection[Blocked] = ()) -> Blocked | None:
    """Returns the first waypoint or lane of the route that is gone, closed or blocked."""
    for a, b in pairwise([route[0], *route]):
        if b not in site.waypoints or (a != b and b in blocked):
            return b
        if a != b and ((a, b) not in site.lanes or (a, b) in blocked or (b, a) in blocked):
            return a, b
    return None


def describe_obstacle(site: Site, obstacle: Blocked) -> str:
    if isinstance(obstacle, str) and obstacle not in site.waypoints:
        return "a waypoint of the route is no longer on the map"
    is_open = obstacle in site.waypoints or obstacle in site.lanes
    fate = "blocked" if is_open else "closed" if obstacle in site.closed else "no longer on the map"
    return f"{label(site, obstacle)} is {fate}"


def shortest_way(site: Site, start: Location, stop: str, shut: Collection[Blocked]) -> Route:
    """Returns the shortest route that enters nothing in `shut` from either end, or () if there is none."""
    lanes: set[Lane] = {lane for lane in shut if not isinstance(lane, str)}
    waypoints = {each for each in shut if isinstance(each, str)}
    entries = [entry for entry in start.entries if entry in site.waypoints]
    if stop not in site.waypoints:
        return ()
    free = (e for e in site.lanes if e not in lanes and e[::-1] not in lanes and e[1] not in waypoints)
    graph = (replace(site, lanes=frozenset(free)) if shut else site).graph
    ways = filter(None, (graph.shortest_path(entry, stop) for entry in entries))
    return tuple(min(ways, key=lambda way: metres_along(site, start, way), default=()))


def _best(site: Site, start: Location, plan_at: Callable[[str], Plan]) -> Plan:
    """Returns the shortest of the plans from each entry that mean what the nearest entry's plan means."""
    plans = [_without_detour(plan_at(entry), start) for entry in start.entries]
    first = next((plan for plan in plans if plan.stops), plans[0])
    alike = [plan for plan in plans if (plan.stops, plan.sure) == (first.stops, first.sure)]
    return min(alike, key=lambda plan: metres_along(site, start, plan.route) if plan.stops else math.inf)


def _without_detour(plan: Plan, start: Location) -> Plan:
    """Drops a first waypoint from which the route would only come back past the vehicle."""
    route = plan.route
    if len(route) > 1 and start.entries.get(route[1]) == route[0] and plan.stops[0] != route[0]:
        return replace(plan, route=route[1:], poses=plan.poses[1:])
    return plan
