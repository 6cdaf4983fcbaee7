"""The floor that a drive shows to be free, as an occupancy map.

Poses say nothing of walls, but no wall stands between two places where the robot's body would overlap
itself. So passes are merged that are closer than its width, and no others.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import product

import networkx as nx
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from edge_client.maps.occupancy import FREE, MAX_CELLS, UNKNOWN, Occupancy
from edge_client.maps.places import Place, Roadmap
from edge_client.maps.survey.poses import Pose
from shared.errors import InputError

_TRUSTED = 0.8  # the share of the robot's radius that is taken as free; the rest allows for noise
_CELLS_A_RADIUS = 4
_SMOOTHING_SECONDS = 0.6
_NOISE_METRES, _TOP_SPEED = 0.5, 2.5  # a step beyond these is a jump of the localizer, not a move
_GAP_SECONDS, _GAP_METRES = 2.0, 1.0  # and beyond both of these, a move that was not recorded


def swept_floor(poses: Iterable[Pose], radius: float, notes: list[str]) -> Occupancy:
    reach = _TRUSTED * radius
    track, means = _track(_smoothed(poses, radius), 2 * reach)
    largest, *others = sorted(nx.connected_components(track), key=len, reverse=True) or [set()]
    if len(largest) < 3:
        raise InputError("the robot hardly moves in it, or its poses only jump; they must be in metres")
    if lost := [part for part in others if len(part) > 3]:
        x, y = min(lost[0])
        notes.append(
            f"stretches left out, as the poses jump or break off before and after them: {len(lost)}, "
            f"the longest near ({x:.1f}, {y:.1f})"
        )
    return _paint([(means[a], means[b]) for a, b in track.edges(largest)], reach)


def _smoothed(poses: Iterable[Pose], radius: float) -> Iterator[Place | None]:
    """Running means, with None where the way between two is unknown. One stray pose is passed over."""
    window: deque[Pose] = deque(maxlen=30)
    stray = None
    for pose in poses:
        if window and not _follows(window[-1], pose):
            if stray is None or not _follows(stray, pose):
                stray = pose
                continue
            window.clear()
            yield None
        stray = None
        window.append(pose)
        while _seconds(window[0], pose) > _SMOOTHING_SECONDS or _metres(window[0], pose) > 2 * radius:
            window.popleft()
        yield sum(each.x for each in window) / len(window), sum(each.y for each in window) / len(window)


def _follows(before: Pose, pose: Pose) -> bool:
    metres, seconds = _metres(before, pose), _seconds(before, pose)
    return metres <= (_GAP_METRES if seconds > _GAP_SECONDS else _NOISE_METRES + _TOP_SPEED * seconds)


def _metres(a: Pose, b: Pose) -> float:
    return math.hypot(a.x - b.x, a.y - b.y)


def _seconds(a: Pose, b: Pose) -> float:
    return (b.time - a.time) / 1e9


def _track(places: Iterable[Place | None], close: float) -> tuple[Roadmap, dict[Place, Place]]:
    """Spots about `close` apart, linked as they were driven, and the mean of all the passes at each."""
    track: Roadmap = nx.Graph()
    squares: dict[tuple[int, int], list[Place]] = defaultdict(list)
    sums: dict[Place, tuple[float, float, int]] = {}
    before = None
    for place in places:
        spot = None
        if place:
            column, row = int(place[0] // close), int(place[1] // close)
            around = product(range(column - 1, column + 2), range(row - 1, row + 2))
            near = [(math.dist(place, other), other) for square in around for other in squares[square]]
            metres, spot = min(near, default=(math.inf, place))
            if metres > close:
                squares[column, row].append(spot := place)
            x, y, count = sums.get(spot, (0, 0, 0))
            sums[spot] = x + place[0], y + place[1], count + 1
            if before and before != spot:
                track.add_edge(before, spot)
        before = spot
    return track, {spot: (x / count, y / count) for spot, (x, y, count) in sums.items()}


def _paint(steps: list[tuple[Place, Place]], reach: float) -> Occupancy:
    resolution, ends = reach / _CELLS_A_RADIUS, np.array(steps)
    low = (np.floor(ends.min(axis=(0, 1)) / resolution) - 2 * _CELLS_A_RADIUS) * resolution
    columns, rows = (int(side) + 2 * _CELLS_A_RADIUS for side in (ends.max(axis=(0, 1)) - low) / resolution)
    if columns * rows > MAX_CELLS:
        raise InputError(
            f"the drive spans {columns * resolution:,.0f} m by {rows * resolution:,.0f} m, more than "
            f"the limit of {MAX_CELLS * resolution**2:,.0f} square metres at this --radius"
        )
    canvas = Image.new("1", (columns, rows))
    pen = ImageDraw.Draw(canvas)
    for step in ((ends - low) // resolution).astype(int):
        pen.line(step.ravel().tolist(), 1)
    disc = (
        np.hypot(*np.indices((2 * _CELLS_A_RADIUS - 1,) * 2) - (_CELLS_A_RADIUS - 1)) < _CELLS_A_RADIUS - 0.2
    )
    swept = ndimage.binary_dilation(np.asarray(canvas), disc)
    # Slivers between passes, of two cells at most, would each become a loop of waypoints.
    swept = ~ndimage.binary_propagation(ndimage.binary_erosion(~swept, border_value=1), mask=~swept)
    return Occupancy(np.where(swept, np.uint8(FREE), np.uint8(UNKNOWN)), resolution, (low[0], low[1], 0.0))
