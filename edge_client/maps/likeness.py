"""Tells whether a newer map shows the building that a site already has, in the same frame."""

import math

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from edge_client.maps.occupancy import FREE, KEEPOUT, OCCUPIED, Occupancy, Points
from shared.site.model import Site

_WALL_METRES, _WALL_SHARE = 0.25, 0.6
_WAYPOINT_METRES, _WAYPOINT_SHARE = 0.5, 0.5
_FLOOR_SHARE = _LANE_SHARE = 0.7
_SAMPLE = 20_000  # points of wall


def same_walls(a: Occupancy, b: Occupancy) -> bool:
    """Whether most walls of either map are in the other. One may be a part of the other."""
    walls = _walls(a), _walls(b)
    if not all(map(len, walls)):
        return True
    near = max(_WALL_METRES, 2 * a.resolution, 2 * b.resolution)
    return _larger_share(*walls, near) >= _WALL_SHARE


def stands_on(site: Site, occupancy: Occupancy) -> bool:
    """Whether most of the site's waypoints are on the map's floor."""
    return bool(np.isin(occupancy.at(_points(site)), (FREE, KEEPOUT)).mean() >= _FLOOR_SHARE)


def same_graph(a: Site, b: Site) -> bool:
    """Whether most waypoints of either site are where the other has one, or else most lanes are the same."""
    if _larger_share(_points(a), _points(b), _WAYPOINT_METRES) >= _WAYPOINT_SHARE:
        return True
    links = [{frozenset(lane) for lane in site.lanes | site.closed} for site in (a, b)]
    shared = links[0] & links[1]
    # Numbers serve as ids in any building, so a lane must also be about as long as it was.
    alike = [link for link in shared if math.isclose(_length(a, *link), _length(b, *link), rel_tol=0.1)]
    return bool(shared) and (links[0] == links[1] or len(alike) >= _LANE_SHARE * min(map(len, links)))


def _walls(occupancy: Occupancy) -> Points:
    beside_floor = ndimage.binary_dilation(np.isin(occupancy.cells, (FREE, KEEPOUT)))
    return occupancy.to_world(np.argwhere(beside_floor & (occupancy.cells == OCCUPIED))[:, ::-1] + 0.5)


def _larger_share(a: Points, b: Points, metres: float) -> float:
    """Returns the share of one set's points that are this near the other, for the set where it is larger."""
    return max(
        float(
            np.mean(
                KDTree(other).query(own[:: len(own) // _SAMPLE + 1], distance_upper_bound=metres)[0] < metres
            )
        )
        for own, other in ((a, b), (b, a))
    )


def _points(site: Site) -> Points:
    return np.array([waypoint.xy for waypoint in site.waypoints.values()], float)


def _length(site: Site, a: str, b: str) -> float:
    return math.dist(site.waypoints[a].xy, site.waypoints[b].xy)
