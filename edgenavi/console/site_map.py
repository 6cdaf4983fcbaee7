"""A site's waypoints and lanes while they are edited.

A closed lane leaves `links` and `one_way`, so no command uses it, and waits under its start's key `closed`.
"""

from collections.abc import Collection
from itertools import count
from pathlib import Path

from edge_client.maps.lanes import Lane, both_ways, lanes_of, with_lanes
from edge_client.maps.waypoint_file import Waypoint, WaypointFile
from shared.errors import InputError
from shared.navigation.graph import Graph
from shared.records import Problems, read_records
from sim_bridges.data.graphs import MAX_VIEWPOINTS


def closed_lanes(file: Path, graph: Graph) -> set[Lane]:
    """Without those that lead nowhere, or that someone has linked again."""
    listed = {
        (record.field("id").as_name(), end.as_name())
        for record in read_records(file, Problems())
        for end in record.listed("closed")
    }
    known = ((a, b) for a, b in listed if a in graph.index and b in graph.index)
    return {(a, b) for a, b in known if not graph.linked(a, b) and not graph.linked(b, a)}


class SiteMap:
    """New waypoints get none of the ids in `reserved`."""

    def __init__(self, file: WaypointFile, closed: set[Lane], reserved: Collection[str]) -> None:
        self._file, self._reserved = file, reserved
        self.waypoints = {waypoint["id"]: waypoint for waypoint in file.waypoints}
        self.lanes, self.closed = lanes_of(file.waypoints), closed
        self._lanes_read, self._closed_read = set(self.lanes), set(self.closed)

    def waypoint(self, name: str) -> Waypoint:
        if name not in self.waypoints:
            raise InputError(f"there is no waypoint {name!r}")
        return self.waypoints[name]

    def add(self, x: float, y: float, beside: str) -> str:
        """It is linked to `beside`, and on the same floor."""
        if len(self.waypoints) >= MAX_VIEWPOINTS:
            raise InputError(f"a site has at most {MAX_VIEWPOINTS:,} waypoints")
        other = self.waypoint(beside)
        name = next(
            n for n in map("p{}".format, count(1)) if n not in self.waypoints and n not in self._reserved
        )
        floor = {"floor": other["floor"]} if "floor" in other else {}
        self.waypoints[name] = {"id": name, "position": [x, y, *other["position"][2:]], **floor}
        self.lanes |= both_ways([(name, beside)])
        return name

    def remove(self, name: str) -> None:
        del self.waypoints[self.waypoint(name)["id"]]
        self.lanes = {lane for lane in self.lanes if name not in lane}
        self.closed = {lane for lane in self.closed if name not in lane}

    def join(self, a: str, b: str, lanes: set[Lane], closed: bool) -> None:
        """Replaces whatever lanes the two had between them."""
        if self.waypoint(a) is self.waypoint(b):
            raise InputError("a lane needs two different waypoints")
        self.lanes -= both_ways([(a, b)])
        self.closed -= both_ways([(a, b)])
        (self.closed if closed else self.lanes).update(lanes)

    def graph(self) -> Graph:
        """The lanes as they are now. It refuses what the commands would."""
        if not self.waypoints or (len(self.waypoints) > 1 and not self.lanes):
            raise InputError("that would leave the map without any open lane, so it was not done")
        index = {name: number for number, name in enumerate(self.waypoints)}
        positions = [[*waypoint["position"], 0.0][:3] for waypoint in self.waypoints.values()]
        lanes = [(index[a], index[b]) for a, b in self.lanes]
        return Graph("", list(index), positions, (), one_way=lanes)

    def save(self) -> None:
        waypoints = list(self.waypoints.values())
        if self.lanes != self._lanes_read or len(waypoints) != len(self._file.waypoints):
            waypoints = with_lanes(waypoints, self.lanes)
        changed = {a for a, _ in self.closed ^ self._closed_read}
        for waypoint in (each for each in waypoints if each["id"] in changed):
            waypoint.pop("closed", None)
            if ends := sorted(b for a, b in self.closed if a == waypoint["id"]):
                waypoint["closed"] = ends
        self._file.waypoints = waypoints
        self._file.save()
