"""Finds where a round robot fits on an occupancy map. Unknown cells and the map's edge count as walls."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from edge_client.maps.occupancy import FREE, Occupancy, Points
from shared.errors import InputError

MAX_WALL_POINTS = 1_000_000  # 50 km of outline at 5 cm
_ROUNDING = 0.001  # positions are written to the millimetre


class FreeSpace:
    """The part of an occupancy map in which a robot of some radius can move.

    Walls are kept as points along the outline of the free cells, so distances are not tied to the grid.
    """

    def __init__(self, occupancy: Occupancy, radius: float) -> None:
        self.occupancy = occupancy
        # The points must be close together compared with the radius, or the margin would shut narrow doors.
        parts = min(math.ceil(4 * occupancy.resolution / radius), 16)
        self.walls = occupancy.to_world(_outline(occupancy.cells == FREE, parts))
        self.gap = occupancy.resolution / parts
        # A robot this far from every point is at least its radius from the wall between two of them.
        self.margin = math.hypot(radius, self.gap / 2) + _ROUNDING
        self._tree = KDTree(self.walls)

    def clearance(self, points: ArrayLike) -> NDArray[np.float64]:
        """Returns the metres from each point to the nearest wall, or 0 outside free space."""
        return np.where(self.occupancy.at(points) == FREE, self._tree.query(points)[0], 0.0)

    def passable(self, a: ArrayLike, b: ArrayLike, margin: float = 0.0) -> bool:
        """Returns whether the robot can go straight from a to b, at least `margin` from every wall."""
        return self._clear(a, b, max(margin, self.margin))

    def in_sight(self, a: ArrayLike, b: ArrayLike) -> bool:
        return self._clear(a, b, self.gap / 2 + _ROUNDING)

    def _clear(self, a: ArrayLike, b: ArrayLike, margin: float) -> bool:
        start, end = np.asarray(a, float), np.asarray(b, float)
        near = self._tree.query_ball_point((start + end) / 2, math.dist(start, end) / 2 + margin)
        if (distance_to_segment(self.walls[near], start, end) < margin).any():
            return False
        return bool(self.occupancy.at([start])[0] == FREE)


def distance_to_segment(points: Points, start: Points, end: Points) -> NDArray[np.float64]:
    """Returns the distance from each point to one segment, or from each to a segment of its own."""
    along, offset = end - start, points - start
    share = (offset * along).sum(-1) / np.maximum((along * along).sum(-1), 1e-18)
    return np.asarray(np.linalg.norm(offset - np.clip(share, 0, 1)[..., None] * along, axis=-1))


def _outline(free: NDArray[np.bool_], parts: int) -> Points:
    """Returns (column, row) of points along the edge of the free cells, `parts` to a cell's side."""
    padded = np.pad(free, 1)
    sides = {
        (1, 0): padded[1:, 1:-1] != padded[:-1, 1:-1],
        (0, 1): padded[1:-1, 1:] != padded[1:-1, :-1],
    }
    if sum(map(np.count_nonzero, sides.values())) * parts > MAX_WALL_POINTS:
        raise InputError(
            f"the outline of its walls has more than the limit of {MAX_WALL_POINTS:,} points; "
            "crop the map, or clean it of noise"
        )
    steps = np.arange(parts + 1)[:, None, None]
    points = [np.argwhere(found)[:, ::-1] * parts + steps * way for way, found in sides.items()]
    return np.asarray(np.unique(np.concatenate(points, axis=1).reshape(-1, 2), axis=0) / parts)
