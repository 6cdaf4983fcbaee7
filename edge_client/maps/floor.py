"""Finds the real floor on an occupancy map, which is both more and less than its free cells.

SLAM leaves cells unknown between its rays and beneath the robot, and those are floor. A floor plan is free
all round the building, and that is paper.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from edge_client.maps.occupancy import FREE, OCCUPIED, UNKNOWN, Occupancy, Points
from shared.errors import InputError

Mask = NDArray[np.bool_]  # [rows, columns]

MAX_SPECKS = 2_000_000  # cells

# Unknown space that holds a square of this side is real. An island has nothing but floor round it.
_SPECK_METRES, _ISLAND_METRES = 0.55, 0.85
# A speck has at least this share of free cells in the square round it, which a fan of single rays has not.
_AROUND_METRES, _FREE_SHARE = 1.6, 0.4
_GAP_METRES, _WALL_METRES = 2.0, 0.4  # Unknown cells up to this long, in line with this much wall, are wall.
_DIRECTIONS, _ENCLOSED_SHARE = 36, 0.4  # A cell with walls in this share of directions is within an obstacle.

_ENTRANCE_METRES = 2.5  # An opening in the outer wall that is wider than this leaves no inside.
_COARSE_METRES = 0.1
_MIN_BUILDING_AREA = 6.0  # square metres
_CLOSED_SHARE = 0.6  # of a building's outline is wall
_ROOM_TO_ENTRANCE = 1.5  # A room is this many times as wide as its entrances, and an aisle of racks is not.
_CORRIDOR_METRES = 1.0  # A narrower gap round a building is the inside of its wall.
_PARTITION_METRES, _PARTITION_SHARE = 1.0, 0.005  # A courtyard has less than this share of such thin walls.


def fill_specks(occupancy: Occupancy) -> Occupancy:
    """Returns the map with the specks and trails of unknown cells in its floor made free."""
    cells, window = occupancy.cells.copy(), occupancy.known_window(_AROUND_METRES)
    if (cells[window] == UNKNOWN).any():
        cells[window][_floor_with_specks(cells[window], occupancy.resolution)] = FREE
    return replace(occupancy, cells=cells)


def _floor_with_specks(cells: NDArray[np.uint8], resolution: float) -> Mask:
    unknown, free = cells == UNKNOWN, cells == FREE
    # An obstacle shows the laser a face. So unknown cells with only floor round them may be wider.
    patches, _ = ndimage.label(~free)
    edge = np.concatenate([patches[0], patches[-1], patches[:, 0], patches[:, -1]])
    is_island = ~np.isin(patches, np.concatenate([patches[~free & ~unknown], edge]), kind="table")
    wide, wider = (_wide_parts(~free, metres / resolution) for metres in (_SPECK_METRES, _ISLAND_METRES))
    real = np.where(is_island, wider, wide)
    around = round(_AROUND_METRES / resolution) | 1
    free_near, unknown_near = (
        ndimage.uniform_filter(each * np.uint8(255), around) for each in (free, unknown)
    )
    specks = unknown & ~real & (free_near >= unknown_near * np.float16(_FREE_SHARE / (1 - _FREE_SHARE)))
    if specks.sum() > MAX_SPECKS:
        raise InputError(
            f"its specks have more than the limit of {MAX_SPECKS:,} cells; crop or clean the map"
        )
    specks[tuple(_parts_of_obstacles(cells, resolution, np.argwhere(specks)).T)] = False
    return np.asarray(ndimage.binary_propagation(free, mask=free | specks))  # A hollow wall stays unknown.


def _wide_parts(blocked: Mask, cells: float) -> Mask:
    """Returns where a square of this side fits, and a rim for the corners that it misses."""
    side = math.ceil(cells - 1e-6)
    return np.asarray(
        ndimage.maximum_filter(ndimage.grey_opening(blocked, side, mode="nearest"), side // 2 | 1)
    )


def _parts_of_obstacles(
    cells: NDArray[np.uint8], resolution: float, specks: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Returns the unknown cells that belong to an obstacle.

    Those are mostly enclosed, as within a desk, or lie on a line that continues a wall, as glass does.
    """
    longest, run = (max(round(metres / resolution), 2) for metres in (_GAP_METRES, _WALL_METRES))
    border = longest + run + 2
    cells = np.pad(cells, border, constant_values=FREE)
    # A wall's face, a cell thicker. The depth of a thick wall is no wall in line with anything.
    face = (cells == OCCUPIED) & ndimage.maximum_filter(cells == FREE, 5)
    face = ndimage.maximum_filter(face, 3)

    def walk(starts: Points, step: Points) -> tuple[NDArray[np.float64], Mask]:
        """Returns the steps to an occupied cell, unless a free one comes first, and if a wall runs on."""
        steps, walking = np.full(len(starts), np.inf), np.arange(len(starts))
        for number in range(1, longest + 1):
            met = cells[tuple((starts[walking] + number * step).astype(int).T)]
            steps[walking[met == OCCUPIED]] = number
            walking = walking[(met != OCCUPIED) & (met != FREE)]
        runs_on = np.isfinite(steps)
        for further in range(1, run + 1):
            ahead = starts[runs_on] + (steps[runs_on, None] + further) * step
            runs_on[runs_on] = face[tuple(ahead.astype(int).T)]
        return steps, runs_on

    is_gap, centres = np.zeros(len(specks), bool), specks.astype(np.float64) + border + 0.5
    enclosed = np.zeros(len(specks))
    for angle in np.arange(_DIRECTIONS) * math.pi / _DIRECTIONS:
        step = np.array([math.sin(angle), math.cos(angle)])
        (forth, wall_ahead), (back, wall_behind) = walk(centres, step), walk(centres, -step)
        is_gap |= (forth + back <= longest + 1) & (wall_ahead | wall_behind)
        enclosed += np.isfinite([forth, back]).mean(axis=0) / _DIRECTIONS
    return specks[is_gap | (enclosed > _ENCLOSED_SHARE)]


def without_paper(occupancy: Occupancy) -> Occupancy | None:
    """Returns a floor plan with the paper round its building made unknown, or None if it is no such plan.

    The paper is what a disc as wide as an entrance can reach from the picture's edge. It must surround a
    building: something nearly closed, which has most of the picture's walls and is mostly rooms within.
    A courtyard counts as paper too.
    """
    free = occupancy.cells == FREE
    if np.concatenate([free[0], free[-1], free[:, 0], free[:, -1]]).mean() < 0.5:
        return None
    factor = max(int(_COARSE_METRES / occupancy.resolution + 1e-6), 1)
    metres, rows, columns = factor * occupancy.resolution, *(np.arange(0, n, factor) for n in free.shape)
    radius = max(_ENTRANCE_METRES / 2 / metres, 1.0)
    border = 2 * math.ceil(radius) + 2
    walls = np.pad(np.maximum.reduceat(np.maximum.reduceat(~free, rows, 0), columns, 1), border)
    if not walls.any():
        return None
    clearance = ndimage.distance_transform_edt(~walls)
    wide, _ = ndimage.label(clearance > radius)
    paper = ~walls & (ndimage.distance_transform_edt(wide != wide[0, 0]) <= radius + 1)
    pieces, _ = ndimage.label(~paper)
    building = pieces == np.bincount(pieces[walls]).argmax()
    outline = building & ndimage.binary_dilation(paper)
    areas, number = ndimage.label(building & ~walls)
    width = 2 * ndimage.maximum(clearance, areas, range(number + 1))
    openings, across = (np.bincount(areas[outline], each, number + 1) for each in (None, clearance[outline]))
    entrance = (
        4 * across / np.maximum(openings, 1)
    )  # The mean clearance across an opening is a quarter of it.
    rooms = (width >= _ROOM_TO_ENTRANCE * entrance)[areas] & (areas > 0)
    if (
        (building & walls).sum() < walls.sum() / 2
        or rooms.sum() < max(building.sum() / 2, _MIN_BUILDING_AREA / metres**2)
        or walls[outline].mean() < _CLOSED_SHARE
    ):
        return None
    paper |= _courtyard(areas * (width * metres >= _CORRIDOR_METRES)[areas], metres)
    # The outer wall's coarse cells hold some paper too.
    outside = paper | ndimage.binary_dilation(paper, np.ones((3, 3))) & walls
    outside = outside[np.ix_(*(np.arange(n) // factor + border for n in free.shape))]
    return replace(occupancy, cells=np.where(free & outside, np.uint8(UNKNOWN), occupancy.cells))


def _courtyard(areas: NDArray[np.intp], metres: float) -> Mask:
    """Returns the largest of the numbered areas if it is bare, and another runs all round it with no door."""
    largest = areas == np.bincount(areas[areas > 0], minlength=2)[1:].argmax() + 1
    is_surrounded = ndimage.binary_fill_holes((areas > 0) & ~largest)[largest].any()
    partitions = ndimage.grey_closing(largest, math.ceil(_PARTITION_METRES / metres)) & ~largest
    return np.asarray(largest & (is_surrounded and partitions.sum() < _PARTITION_SHARE * largest.sum()))
