"""Reads an Open-RMF navigation graph as rmf_fleet_adapter's `parse_graph` does."""

import math
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

from edge_client.maps.graphs.building import GraphBuilder, heights, make_rules, speed_of, text_of
from edge_client.maps.map_file import read_point
from shared.records import Problems, Record
from shared.site.model import Waypoint, both_ways
from shared.site.rules import LaneRules, WaypointRules

_ORIENTATIONS = {"": None, "forward": 0.0, "backward": math.pi}
# The last keys of each are for the editor and the simulator, and say nothing about driving.
_VERTEX_KEYS = ("name", "lift", "dock_name", "lift_cabin", "spawn_robot_name", "spawn_robot_type")
_LANE_KEYS = (
    "speed_limit",
    "orientation_constraint",
    "door_name",
    "dock_name",
    "is_bidirectional",
    "graph_idx",
)


def read_graph(file: Record) -> GraphBuilder:
    levels, graph = file.field("levels"), GraphBuilder()
    if not isinstance(levels.value, dict):
        raise levels.error("expected the levels by name")
    for floor, height in heights(levels.value).items():
        level = levels.field(floor)
        if any(map(level.has, ("drawing", "walls", "measurements", "elevation"))):
            raise level.error(
                "this is traffic-editor's drawing of a building; import a navigation graph, "
                "which `ros2 run rmf_building_map_tools building_map_generator nav` makes from it"
            )
        vertices = enumerate(_listed(level, "vertices"))
        ids = {str(number): _add_vertex(graph, vertex, number, floor, height) for number, vertex in vertices}
        problems = Problems()
        for lane in _listed(level, "lanes"):
            with problems:
                _add_lane(graph, lane, ids)
        problems.raise_any()
    lifts = defaultdict(list)
    for waypoint in graph.waypoints.values():
        if waypoint.rules.lift:
            lifts[waypoint.rules.lift].append(waypoint.id)
    for ride in (
        both_ways(ride for cabins in lifts.values() for ride in pairwise(cabins)) - graph.lanes.keys()
    ):
        graph.add_lane(ride)
    return graph


def _add_vertex(
    graph: GraphBuilder, vertex: Record, number: int, floor: str, height: tuple[float, ...]
) -> str:
    """Returns its id, which is its name or else is made from its number."""
    options = _options(vertex)
    name, lift = text_of(options, "name"), text_of(options, "lift")
    if name in graph.waypoints:
        raise vertex.error(f"duplicate name {name!r}")
    rules = make_rules(options, WaypointRules, lift=lift, dock=text_of(options, "dock_name"))
    waypoint = Waypoint(name or f"{floor}_{number}", (*read_point(vertex), *height), floor, rules=rules)
    graph.add_waypoint(vertex, waypoint, [name or (lift and f"{lift} {floor}")])
    graph.drop_others(options, _VERTEX_KEYS)
    if not name:
        graph.numbered.add(waypoint.id)
    return waypoint.id


def _add_lane(graph: GraphBuilder, lane: Record, ids: dict[str, str]) -> None:
    """Adds one direction. A two-way lane is listed twice, whatever its `is_bidirectional` says."""
    ends, options = [end.as_name() for end in lane.items()[:2]], _options(lane)
    if len(ends) < 2 or not set(ends) <= ids.keys():
        raise lane.error(f"expected two vertex numbers from 0 to {len(ids) - 1}, found {ends}")
    if (facing := text_of(options, "orientation_constraint")) not in _ORIENTATIONS:
        raise options.error(f"expected forward or backward as the orientation_constraint, found {facing!r}")
    rules = make_rules(
        options,
        LaneRules,
        speed_limit=speed_of(options, "speed_limit"),
        orientation=_ORIENTATIONS[facing],
        door=text_of(options, "door_name"),
        dock=text_of(options, "dock_name"),
    )
    graph.add_lane((ids[ends[0]], ids[ends[1]]), rules)
    graph.drop_others(options, _LANE_KEYS)


def _listed(level: Record, key: str) -> list[Record]:
    listed = level.field(key)
    return listed.items() if listed.value else []


def _options(item: Record) -> Record:
    """Returns the options, which follow a vertex's x and y, or a lane's two ends."""
    return next(iter(item.items()[2:]), replace(item, value={}))
