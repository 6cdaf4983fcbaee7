"""Map files list directed lanes; a site's waypoints list `links` both ways and `one_way` lanes."""

from collections.abc import Iterable, Sequence

from edge_client.maps.waypoint_file import Waypoint
from shared.records import Record
from sim_bridges.data.graphs import MAX_METRES

Lane = tuple[str, str]


def lanes_of(waypoints: Sequence[Waypoint]) -> set[Lane]:
    """A one-way lane overrides a link between the same two waypoints."""
    links, one_way = ({(w["id"], b) for w in waypoints for b in w.get(k) or ()} for k in ("links", "one_way"))
    return both_ways(links) - both_ways(one_way) | one_way


def both_ways(links: Iterable[Lane]) -> set[Lane]:
    return {lane for a, b in links for lane in ((a, b), (b, a))}


def with_lanes(waypoints: Sequence[Waypoint], lanes: set[Lane]) -> list[Waypoint]:
    """Copies of the waypoints that have these lanes and no others."""
    order = {waypoint["id"]: number for number, waypoint in enumerate(waypoints)}
    copies: list[Waypoint] = [waypoint | {"links": []} for waypoint in waypoints]
    for copy in copies:
        copy.pop("one_way", None)
    for a, b in sorted(lanes, key=lambda lane: order[lane[1]]):
        if a != b:
            copies[order[a]].setdefault("links" if (b, a) in lanes else "one_way", []).append(b)
    return copies


def read_point(coordinates: Record) -> list[float]:
    """The x and y that a list starts with."""
    point = [number.as_number() for number in coordinates.items()[:2]]
    if len(point) < 2 or max(map(abs, point)) > MAX_METRES:
        raise coordinates.error(f"expected x and y in metres, up to {MAX_METRES:g}")
    return point
