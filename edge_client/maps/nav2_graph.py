"""Reads a Nav2 route graph as nav2_route's GeoJSON loader does: an edge runs straight, and one way."""

from edge_client.maps.map_file import read_point
from shared.records import Problems, Record
from shared.site.model import Site, Waypoint


def read_nav2_graph(site: str, graph: Record) -> Site:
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
