"""Reads an Open-RMF navigation graph as rmf_fleet_adapter's `parse_graph` does."""

import re
from collections import defaultdict
from itertools import pairwise

from edge_client.maps.lanes import Lane, both_ways, read_point, with_lanes
from edge_client.maps.waypoint_file import Waypoint
from shared.records import Problems, Record
from sim_bridges.data.graphs import MAX_VIEWPOINTS

STOREY_METRES = 4.0  # the file gives no heights, and a ride in a lift must have a length


def read_rmf_graph(graph: Record) -> tuple[list[Waypoint], set[str]]:
    """The waypoints, and the ids that we made up from a vertex's number because it has no name."""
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
            waypoints[ids[-1]] = {"id": ids[-1], "position": read_point(vertex) + height, "floor": floor}
            if name or lift:
                waypoints[ids[-1]]["names"] = [name or f"{lift} {floor}"]
            if not name:
                numbered.add(ids[-1])
            if lift:
                lifts[lift].append(ids[-1])
        if len(waypoints) > MAX_VIEWPOINTS:
            raise levels.error(f"has more than the limit of {MAX_VIEWPOINTS:,} vertices")
        lanes |= _lanes(level, ids)
    for cabins in lifts.values():
        lanes |= both_ways(pairwise(cabins))
    return with_lanes(list(waypoints.values()), lanes), numbered


def _lanes(level: Record, ids: list[str]) -> set[Lane]:
    """A lane that runs both ways is listed twice, whatever its `is_bidirectional` says."""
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
    """B2, L-1, G, L1, level-2, L10. The file has them in the order of the alphabet."""
    digits = re.search(r"((?<![a-z]{2})-)?\d{1,6}", floor, re.IGNORECASE)  # After a word, "-" is no sign.
    number = int(digits[0]) if digits else 0
    return -abs(number) if re.match(r"b(asement)?[ _-]?\d", floor, re.IGNORECASE) else number, floor
