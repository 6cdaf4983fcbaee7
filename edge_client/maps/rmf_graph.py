"""Reads an Open-RMF navigation graph as rmf_fleet_adapter's `parse_graph` does."""

import re
from collections import defaultdict
from itertools import pairwise

from edge_client.maps.map_file import read_point
from shared.records import Problems, Record
from shared.site.model import MAX_WAYPOINTS, Lane, Site, Waypoint, both_ways

STOREY_METRES = 4.0  # the file gives no heights, and a ride in a lift must have a length


def read_rmf_graph(site: str, graph: Record) -> tuple[Site, set[str]]:
    """Returns the site, and the ids that we made up from a vertex's number because it has no name."""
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
