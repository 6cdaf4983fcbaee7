"""Warns of waypoints and lanes that lie where a site's occupancy map has no floor."""

from collections.abc import Iterator
from itertools import islice

from edge_client.maps.occupancy import DOUBTFUL, KEEPOUT, OCCUPIED, UNKNOWN, Occupancy, stored_occupancy
from shared.site.model import Site
from shared.site.store import SiteStore

_CAUSES = {
    OCCUPIED: "an obstacle",
    KEEPOUT: "a keep-out zone",
    DOUBTFUL: "what may be an obstacle",
    UNKNOWN: "space that the map does not show as free",
}
_SHOWN = 5


def warn_of_obstacles(store: SiteStore, before: Site, after: Site) -> list[str]:
    """Returns a warning for each waypoint or lane that an edit has put in an obstacle of the stored map."""
    if (before.lanes, _positions(before)) == (after.lanes, _positions(after)):
        return []
    occupancy = stored_occupancy(store, after.name)
    return obstacle_warnings(occupancy, before, after) if occupancy else []


def obstacle_warnings(occupancy: Occupancy, before: Site, after: Site) -> list[str]:
    """Returns the first few warnings. A site with several floors gets none, as the map shows only one."""
    if len({waypoint.floor for waypoint in after.waypoints.values()} - {""}) > 1:
        return []
    warnings = _warnings(occupancy, before, after)
    first, rest = list(islice(warnings, _SHOWN)), sum(1 for _ in warnings)
    return first + [f"{rest:,} more waypoints and lanes are not on free floor"] * bool(rest)


def _warnings(occupancy: Occupancy, before: Site, after: Site) -> Iterator[str]:
    was, at = _positions(before), _positions(after)
    placed, misplaced = {name: None for name in at if was.get(name) != at[name]}, set()
    for name in placed:
        if cause := _cause(occupancy, at[name], at[name]):
            misplaced.add(name)
            yield f"{after.waypoints[name].label} lies in {cause}, so a vehicle may not get there"
    for a, b in sorted({(min(lane), max(lane)) for lane in after.lanes}):
        is_new = a in placed or b in placed or before.lanes.isdisjoint([(a, b), (b, a)])
        if is_new and misplaced.isdisjoint((a, b)) and (cause := _cause(occupancy, at[a], at[b])):
            yield f"{after.lane_label((a, b))} crosses {cause}, so a vehicle may not get through"


def _cause(occupancy: Occupancy, a: tuple[float, float], b: tuple[float, float]) -> str | None:
    met = occupancy.along(a, b)
    return next((cause for state, cause in _CAUSES.items() if state in met), None)


def _positions(site: Site) -> dict[str, tuple[float, float]]:
    return {name: waypoint.xy for name, waypoint in site.waypoints.items()}
