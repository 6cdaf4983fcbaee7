"""Opens a map file, tells its format by its content, and reads the two formats that are graphs."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Literal

import yaml

from shared.errors import InputError
from shared.reading import MIB, read_text
from shared.records import Problems, Record, read_records
from shared.site.model import MAX_METRES, MAX_WAYPOINTS, Lane, Site, Waypoint, both_ways

Format = Literal["nav2-graph", "rmf-graph", "occupancy"]

MAX_JSON_BYTES = 64 * MIB
MAX_YAML_BYTES = 8 * MIB
MAX_YAML_DEPTH = 50
STOREY_METRES = 4.0  # the file gives no heights, and a ride in a lift must have a length

_KEYS: dict[str, Format] = {"features": "nav2-graph", "levels": "rmf-graph", "image": "occupancy"}
_EXPECTED = "expected a Nav2 route graph (GeoJSON), an Open-RMF navigation graph or a Nav2 map (YAML)"


def read_map_file(path: Path) -> tuple[Format, Record]:
    if path.suffix.lower() in (".pgm", ".png", ".bmp", ".jpg", ".jpeg"):
        raise InputError(f"{path}: a picture has no scale; give the map's YAML file, which names the picture")
    is_json = {".json", ".geojson"} & {suffix.lower() for suffix in path.suffixes}
    content = _json(path) if is_json else _yaml(path)
    for key, kind in _KEYS.items():
        if isinstance(content, dict) and key in content:
            return kind, Record(path, "the map", content)
    raise InputError(f"{path}: has no 'features', 'levels' or 'image'; {_EXPECTED}")


def read_point(coordinates: Record) -> tuple[float, float]:
    """Returns the x and y that a list starts with."""
    point = [number.as_number() for number in coordinates.items()[:2]]
    if len(point) < 2 or max(map(abs, point)) > MAX_METRES:
        raise coordinates.error(f"expected x and y in metres, up to {MAX_METRES:g}")
    return point[0], point[1]


def _json(path: Path) -> object:
    read_text(path, MAX_JSON_BYTES)  # refuses what is too large for a map
    problems = Problems()
    records = list(read_records(path, problems))
    problems.raise_any()
    return records[0].value if len(records) == 1 else None


def _yaml(path: Path) -> object:
    """Parses YAML. Every scalar stays text, as in yaml-cpp: a room may be called `no` or `010`."""
    text, depth = read_text(path, MAX_YAML_BYTES), 0
    try:
        # libyaml's parser does not recurse, but what builds the values does, and would crash.
        for event in yaml.parse(text, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_YAML_DEPTH:
                raise InputError(f"{path}: nested more than {MAX_YAML_DEPTH} levels deep")
        return yaml.load(text, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{path}: {place}not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: holds control characters; {_EXPECTED}") from None


def read_nav2_graph(site: str, graph: Record) -> Site:
    """Reads a route graph as nav2_route's GeoJSON loader does: an edge runs straight, and one way."""
    waypoints: dict[str, Waypoint] = {}
    edges, frames, problems = [], set(), Problems()
    for feature in graph.field("features").items():
        with problems:
            kind = feature.field("geometry").field("type").as_text()
            if kind in ("LineString", "MultiLineString"):
                edges.append(feature.field("properties"))
            elif kind == "Point":
                node = feature.field("properties")
                if (name := node.field("id").as_name()) in waypoints:
                    raise node.error(f"duplicate id {name!r}")
                position = read_point(feature.field("geometry").field("coordinates"))
                waypoints[name] = Waypoint(name, position, names=_names(node))
                frames.add(node.field("frame").as_text() if node.has("frame") else "map")
    problems.raise_any()
    if len(frames) > 1:
        raise graph.error(f"its nodes are in several frames, {sorted(frames)[:5]}; put them all in one")
    lanes = set()
    for edge in edges:
        with problems:
            lanes.add((_end(edge.field("startid"), waypoints), _end(edge.field("endid"), waypoints)))
    problems.raise_any()
    return Site.of(site, waypoints.values(), lanes)


def _end(node: Record, waypoints: dict[str, Waypoint]) -> str:
    if (name := node.as_name()) not in waypoints:
        raise node.error(f"there is no node {name!r}")
    return name


def _names(node: Record) -> tuple[str, ...]:
    """Returns the node's name. Nav2 has no key for one, but editors and people write it in these places."""
    for holder in (node, node.field("metadata")) if node.has("metadata") else (node,):
        if holder.has("name") and isinstance(name := holder.value["name"], str) and name.strip():
            return (holder.field("name").as_name(),)
    return ()


def read_rmf_graph(site: str, graph: Record) -> tuple[Site, set[str]]:
    """Reads an Open-RMF navigation graph as rmf_fleet_adapter's `parse_graph` does.

    Returns the site, and the ids that we made up from a vertex's number because it has no name.
    """
    levels = graph.field("levels")
    if not isinstance(levels.value, dict):
        raise levels.error("expected the levels by name")
    waypoints: dict[str, Waypoint] = {}
    numbered: set[str] = set()
    lanes: set[Lane] = set()
    lifts: dict[str, list[str]] = defaultdict(list)
    for storey, floor in enumerate(sorted(levels.value, key=_bottom_up)):
        level = levels.field(floor)
        if any(map(level.has, ("drawing", "walls", "measurements", "elevation"))):
            raise level.error(
                "this is traffic-editor's drawing of a building; import a navigation graph, "
                "which `ros2 run rmf_building_map_tools building_map_generator nav` makes from it"
            )
        ids = []
        for number, vertex in enumerate(_listed(level, "vertices")):
            name, lift = _option(vertex, "name"), _option(vertex, "lift")
            ids.append(name or f"{floor}_{number}")
            if ids[-1] in waypoints:
                raise vertex.error(f"duplicate name {ids[-1]!r}")
            height = [storey * STOREY_METRES] if len(levels.value) > 1 else []
            names = (name or f"{lift} {floor}",) if name or lift else ()
            waypoints[ids[-1]] = Waypoint(ids[-1], (*read_point(vertex), *height), floor, names)
            if not name:
                numbered.add(ids[-1])
            if lift:
                lifts[lift].append(ids[-1])
        if len(waypoints) > MAX_WAYPOINTS:
            raise levels.error(f"has more than the limit of {MAX_WAYPOINTS:,} vertices")
        lanes |= _lanes(level, ids)
    for cabins in lifts.values():
        lanes |= both_ways(pairwise(cabins))
    return Site.of(site, waypoints.values(), lanes), numbered


def _lanes(level: Record, ids: list[str]) -> set[Lane]:
    """Returns the lanes. One that runs both ways is listed twice, whatever its `is_bidirectional` says."""
    index = {str(number): name for number, name in enumerate(ids)}
    lanes, problems = set(), Problems()
    for lane in _listed(level, "lanes"):
        with problems:
            ends = [end.as_name() for end in lane.items()[:2]]
            if len(ends) < 2 or not set(ends) <= index.keys():
                raise lane.error(f"expected two vertex numbers from 0 to {len(ids) - 1}, found {ends}")
            lanes.add((index[ends[0]], index[ends[1]]))
    problems.raise_any()
    return lanes


def _listed(level: Record, key: str) -> list[Record]:
    listed = level.field(key)
    return listed.items() if listed.value else []


def _option(vertex: Record, key: str) -> str:
    for options in vertex.items()[2:3]:
        if options.has(key) and options.field(key).as_text().strip() not in ("", "~", "null"):
            return options.field(key).as_name()
    return ""


def _bottom_up(floor: str) -> tuple[int, str]:
    """Returns a key that sorts floors as B2, L-1, G, L1, level-2, L10. The file sorts them as text."""
    digits = re.search(r"((?<![a-z]{2})-)?\d{1,6}", floor, re.IGNORECASE)  # After a word, "-" is no sign.
    number = int(digits[0]) if digits else 0
    return -abs(number) if re.match(r"b(asement)?[ _-]?\d", floor, re.IGNORECASE) else number, floor
