"""Reads a file in VDMA's Layout Interchange Format (LIF) 1.0, for one of the vehicle types that it lists."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

from edge_client.maps.graphs.building import GraphBuilder, heights, is_set, make_rules, speed_of, text_of
from shared.errors import did_you_mean
from shared.records import Problems, Record
from shared.site.model import Waypoint
from shared.site.rules import LaneRules, WaypointRules
from shared.site.waypoints import parse_metres

_NODE_TYPES, _EDGE_TYPES = "vehicleTypeNodeProperties", "vehicleTypeEdgeProperties"
_NODE_KEYS = ("vehicleTypeId", "theta", "actions")
_EDGE_KEYS = (
    "vehicleTypeId",
    "vehicleOrientation",
    "orientationType",
    "rotationAllowed",
    "maxSpeed",
    "actions",
)
_DEFAULTS = {"rotationAtStartNodeAllowed": "BOTH", "rotationAtEndNodeAllowed": "BOTH", "reentryAllowed": True}
_SHAFT_METRES = 3.0  # An edge between two floors is a lift if its ends are this close in plan.


def read_graph(file: Record, vehicle_type: str | None = None) -> GraphBuilder:
    """Reads the nodes and edges that a vehicle type may use; by default, the type that has the most edges."""
    graph, layouts, problems = GraphBuilder(), file.field("layouts").items(), Problems()
    vehicle_type = _choose_type(graph, file, layouts, vehicle_type)
    nodes = [(layout, node) for layout in layouts for node in layout.listed("nodes")]
    floors, barred = _floors(nodes), set()
    for (_, node), (floor, height) in zip(nodes, floors, strict=True):
        with problems:
            if properties := _properties(node, _NODE_TYPES, vehicle_type):
                _add_node(graph, node, properties, floor, height)
            else:
                barred.add(node.field("nodeId").as_name())
    problems.raise_any()
    for layout in layouts:
        for edge in layout.listed("edges"):
            with problems:
                ends = {edge.field(key).as_name() for key in ("startNodeId", "endNodeId")}
                if (properties := _properties(edge, _EDGE_TYPES, vehicle_type)) and not ends & barred:
                    _add_edge(graph, edge, properties)
        for station in layout.listed("stations"):
            with problems:
                for node in station.listed("interactionNodeIds"):
                    if node.as_name() not in barred:
                        graph.add_names(graph.end(node), [text_of(station, "stationName", "stationId")])
                graph.dropped.update(["stationHeight"] * is_set(station, "stationHeight"))
    problems.raise_any()
    return graph


def _choose_type(graph: GraphBuilder, file: Record, layouts: list[Record], wanted: str | None) -> str:
    edges = (edge for layout in layouts for edge in layout.listed("edges"))
    types = Counter(text_of(each, "vehicleTypeId") for edge in edges for each in edge.listed(_EDGE_TYPES))
    if wanted and wanted not in types:
        raise file.error(f"has no edges for the vehicle type {wanted!r}; {did_you_mean(wanted, types)}")
    chosen = wanted or max(types, key=types.__getitem__, default="")
    if not wanted and (others := [name for name in types if name != chosen]):
        graph.remarks.append(
            f"these are the lanes and rules of the vehicle type {chosen!r}. "
            f"If yours is another, name it when you import: {', '.join(map(repr, others[:12]))}"
        )
    return chosen


def _properties(item: Record, key: str, vehicle_type: str) -> Record | None:
    """Returns what holds for the vehicle type at a node or an edge, or None if it may not go there."""
    if not (listed := item.listed(key)):
        return replace(item, value={})
    return next((each for each in listed if text_of(each, "vehicleTypeId") == vehicle_type), None)


def _floors(nodes: list[tuple[Record, Record]]) -> list[tuple[str, tuple[float, ...]]]:
    """Returns each node's floor and height. A floor is called as its map is, since orders must name that."""
    levels = [text_of(layout, "layoutLevelId") for layout, _ in nodes]
    maps = [text_of(node, "mapId") or text_of(layout, "layoutLevelId", "layoutId") for layout, node in nodes]
    if not all(levels):
        levels = maps
    elif len(set(zip(maps, levels, strict=True))) > len(set(maps)):  # One map spans several levels.
        maps = levels
    height = heights(set(levels))
    return [(floor, height[level]) for floor, level in zip(maps, levels, strict=True)]


def _add_node(
    graph: GraphBuilder, node: Record, properties: Record, floor: str, height: tuple[float, ...]
) -> None:
    x, y = (parse_metres(node.field("nodePosition").field(axis)) for axis in "xy")
    rules = make_rules(
        properties,
        WaypointRules,
        orientation=_angle(properties, "theta"),
        actions=_actions(graph, properties),
    )
    name, called = node.field("nodeId").as_name(), text_of(node, "nodeName")
    graph.add_waypoint(node, Waypoint(name, (x, y, *height), floor, rules=rules), [called])
    graph.drop_others(properties, _NODE_KEYS)


def _add_edge(graph: GraphBuilder, edge: Record, properties: Record) -> None:
    lane = graph.end(edge.field("startNodeId")), graph.end(edge.field("endNodeId"))
    orientation = _angle(properties, "vehicleOrientation")
    rules = make_rules(
        properties,
        LaneRules,
        speed_limit=speed_of(properties, "maxSpeed"),
        orientation=orientation,
        orientation_type=None if orientation is None else text_of(properties, "orientationType").upper(),
        rotation_allowed=properties.value.get("rotationAllowed"),
        actions=_actions(graph, properties),
    )
    graph.add_lane(lane, rules)
    start, end = (graph.waypoints[name] for name in lane)
    # An edge with actions of its own says how the vehicle changes floors.
    if (
        start.position[2:] != end.position[2:]
        and math.dist(start.xy, end.xy) <= _SHAFT_METRES
        and not rules.actions
    ):
        graph.join_by_lift(lane, text_of(edge, "edgeName") or f"lift {start.id}")
    usual = [key for key, value in _DEFAULTS.items() if properties.value.get(key, value) == value]
    graph.drop_others(properties, (*_EDGE_KEYS, *_DEFAULTS))
    graph.dropped.update(key for key in _DEFAULTS if key not in usual)


def _angle(properties: Record, key: str) -> float | None:
    return math.remainder(properties.field(key).as_number(), math.tau) if properties.has(key) else None


def _actions(graph: GraphBuilder, properties: Record) -> list[dict[str, Any]]:
    """Returns the actions that every order must have here. The others are for a fleet manager to choose."""
    required = []
    for action in properties.listed("actions"):
        kind = action.field("actionType").as_name()
        if text_of(action, "requirementType").upper() == "REQUIRED":
            parameters = [
                {"key": each.field("key").as_name(), "value": each.value.get("value")}
                for each in action.listed("actionParameters")
            ]
            blocking = text_of(action, "blockingType").upper() or "HARD"
            required.append({"actionType": kind, "blockingType": blocking, "actionParameters": parameters})
        else:
            graph.dropped[f"the optional action {kind:.40}"] += 1
    return required
