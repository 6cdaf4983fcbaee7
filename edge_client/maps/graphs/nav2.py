"""Reads a Nav2 route graph as nav2_route's GeoJSON loader does: an edge runs straight, and one way.

Nav2 has no keys for names, doors, lifts or docks. People write them as metadata, or as operations.
"""

import re
from dataclasses import replace

from edge_client.maps.graphs.building import GraphBuilder, make_rules, speed_of, text_of
from edge_client.maps.map_file import read_point
from shared.records import Problems, Record
from shared.site.model import Waypoint
from shared.site.rules import LaneRules, WaypointRules

_FIXTURES = {"door": "door", "dock": "dock", "lift": "lift", "elevator": "lift"}
_FIXTURE_KEYS = {f"{word}{end}": kind for word, kind in _FIXTURES.items() for end in ("", "_name", "_id")}
_ANGLES = ("yaw", "theta")
_SPEEDS = ("abs_speed_limit", "speed_limit")
_STRUCTURE = ("id", "frame", "startid", "endid", "overridable", "metadata", "operations", "name", "fid")


def read_graph(file: Record) -> GraphBuilder:
    graph, edges, frames, problems = GraphBuilder(), [], set(), Problems()
    doors: dict[str, str] = {}  # by the node that has them
    for feature in file.field("features").items():
        with problems:
            kind = feature.field("geometry").field("type").as_text()
            if kind in ("LineString", "MultiLineString"):
                edges.append(feature.field("properties"))
            elif kind == "Point":
                node = feature.field("properties")
                _add_node(graph, node, read_point(feature.field("geometry").field("coordinates")), doors)
                frames.add(node.field("frame").as_text() if node.has("frame") else "map")
            else:
                graph.dropped[f"{kind:.40}"] += 1
    problems.raise_any()
    if len(frames) > 1:
        raise file.error(f"its nodes are in several frames, {sorted(frames)[:5]}; put them all in one")
    for edge in edges:
        with problems:
            _add_edge(graph, edge, doors)
    problems.raise_any()
    return graph


def _add_node(
    graph: GraphBuilder, node: Record, position: tuple[float, float], doors: dict[str, str]
) -> None:
    name, metadata, fixtures = node.field("id").as_name(), _metadata(node), _fixtures(graph, node)
    angle = next((metadata.field(key).as_number() for key in _ANGLES if metadata.has(key)), None)
    rules = make_rules(
        node, WaypointRules, orientation=angle, lift=fixtures.get("lift"), dock=fixtures.get("dock")
    )
    graph.add_waypoint(
        node, Waypoint(name, position, rules=rules), [text_of(node, "name") or text_of(metadata, "name")]
    )
    graph.drop_others(node, _STRUCTURE)
    graph.drop_others(metadata, ("name", *_ANGLES, *_FIXTURE_KEYS))
    doors[name] = fixtures.get("door", "")


def _add_edge(graph: GraphBuilder, edge: Record, doors: dict[str, str]) -> None:
    lane = graph.end(edge.field("startid")), graph.end(edge.field("endid"))
    metadata, fixtures = _metadata(edge), _fixtures(graph, edge)
    # `speed_limit` is a share of the top speed: up to 1 in Nav2's sample, and to 100 in its controller.
    absolute, share = (speed_of(metadata, key) for key in _SPEEDS)
    rules = make_rules(
        edge,
        LaneRules,
        speed_limit=absolute,
        speed_percent=share and (round(100 * share, 6) if share <= 1 else min(share, 100)),
        door=fixtures.get("door") or doors[lane[0]] or doors[lane[1]],
        dock=fixtures.get("dock"),
    )
    graph.add_lane(lane, rules)
    if "lift" in fixtures:
        graph.join_by_lift(lane, fixtures["lift"])
    graph.drop_others(edge, _STRUCTURE)
    graph.drop_others(metadata, (*_SPEEDS, *_FIXTURE_KEYS))


def _fixtures(graph: GraphBuilder, holder: Record) -> dict[str, str]:
    """Returns the names of the door, the lift and the dock that a node or an edge speaks of."""
    metadata = _metadata(holder)
    found = {kind: name for key, kind in _FIXTURE_KEYS.items() if (name := text_of(metadata, key))}
    found |= {
        kind: kind for key, kind in _FIXTURE_KEYS.items() if metadata.has(key) and metadata.value[key] is True
    }
    for operation in _operations(holder):
        type_ = text_of(operation, "type")
        words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", type_).lower())
        if kind := next((_FIXTURES[word] for word in words if word in _FIXTURES), None):
            found.setdefault(kind, text_of(_metadata(operation), *_FIXTURE_KEYS, "name", "id") or kind)
        else:
            graph.dropped[f"the operation {type_:.40}"] += 1
    return found


def _operations(holder: Record) -> list[Record]:
    if not holder.has("operations"):
        return []
    listed = holder.field("operations")
    return list(map(listed.field, listed.value)) if isinstance(listed.value, dict) else listed.one_or_more()


def _metadata(holder: Record) -> Record:
    return holder.field("metadata") if holder.has("metadata") else replace(holder, value={})
