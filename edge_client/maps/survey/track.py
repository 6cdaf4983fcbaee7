"""Makes an occupancy map of the floor that a recorded drive shows to be free.

Poses say nothing of walls, but no wall stands between two places where the robot's body would overlap itself.
So two passes are merged only if they are closer than the robot's width.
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
from edge_client.maps.roadmap import Place, Roadmap
from edge_client.maps.survey.poses import Pose
from shared.errors import InputError

_FREE_SHARE = 0.8  # the share of the robot's radius that is taken as free; the rest allows for noise
_CELLS_PER_RADIUS = 4
_SMOOTHING_SECONDS = 0.6
_NOISE_METRES, _TOP_SPEED = 0.5, 2.5  # a step beyond these is a jump of the localizer, not a move
_GAP_SECONDS, _GAP_METRES = 2.0, 1.0  # a step beyond both of these is a move that was not recorded


def swept_floor(poses: Iterable[Pose], radius: float, notes: list[str]) -> Occupancy:
    reach = _FREE_SHARE * radius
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
    return _rasterize([(means[a], means[b]) for a, b in track.edges(largest)], reach)


def _smoothed(poses: Iterable[Pose], radius: float) -> Iterator[Place | None]:
    """Yields running means of the positions, and None at each gap. A single outlier is skipped."""
    window: deque[Pose] = deque(maxlen=30)
    outlier = None
    for pose in poses:
        if window and not _follows(window[-1], pose):
            if outlier is None or not _follows(outlier, pose):
                outlier = pose
                continue
            window.clear()
            yield None
        outlier = None
        window.append(pose)
        while _seconds(window[0], pose) > _SMOOTHING_SECONDS or _metres(window[0], pose) > 2 * radius:
            window.popleft()
        yield sum(each.x for each in window) / len(window), sum(each.y for each in window) / len(window)


def _follows(before: Pose, pose: Pose) -> bool:
    """Returns whether the robot can have driven straight from one pose to the next."""
    metres, seconds = _metres(before, pose), _seconds(before, pose)
    return metres <= (_GAP_METRES if seconds > _GAP_SECONDS else _NOISE_METRES + _TOP_SPEED * seconds)


def _metres(a: Pose, b: Pose) -> float:
    return math.hypot(a.x - b.x, a.y - b.y)


def _seconds(a: Pose, b: Pose) -> float:
    return abs(b.time - a.time) / 1e9


def _track(places: Iterable[Place | None], close: float) -> tuple[Roadmap, dict[Place, Place]]:
    """Returns a graph of the drive with nodes about `close` apart, and the mean position at each node."""
    track: Roadmap = nx.Graph()
    squares: dict[tuple[int, int], list[Place]] = defaultdict(list)
    sums: dict[Place, tuple[float, float, int]] = {}
    before = None
    for place in places:
        node = None
        if place:
            column, row = int(place[0] // close), int(place[1] // close)
            around = product(range(column - 1, column + 2), range(row - 1, row + 2))
            near = [(math.dist(place, other), other) for square in around for other in squares[square]]
            metres, node = min(near, default=(math.inf, place))
            if metres > close:
                squares[column, row].append(node := place)
            x, y, count = sums.get(node, (0, 0, 0))
            sums[node] = x + place[0], y + place[1], count + 1
            if before and before != node:
                track.add_edge(before, node)
        before = node
    return track, {node: (x / count, y / count) for node, (x, y, count) in sums.items()}


def _rasterize(steps: list[tuple[Place, Place]], reach: float) -> Occupancy:
    resolution, ends = reach / _CELLS_PER_RADIUS, np.array(steps)
    low = (np.floor(ends.min(axis=(0, 1)) / resolution) - 2 * _CELLS_PER_RADIUS) * resolution
    columns, rows = (int(side) + 2 * _CELLS_PER_RADIUS for side in (ends.max(axis=(0, 1)) - low) / resolution)
    if columns * rows > MAX_CELLS:
        raise InputError(
            f"the drive spans {columns * resolution:,.0f} m by {rows * resolution:,.0f} m, more than "
            f"the limit of {MAX_CELLS * resolution**2:,.0f} square metres at this --radius"
        )
    canvas = Image.new("1", (columns, rows))
    pen = ImageDraw.Draw(canvas)
    for step in ((ends - low) // resolution).astype(int):
        pen.line(step.ravel().tolist(), 1)
    offsets = np.arange(1 - _CELLS_PER_RADIUS, _CELLS_PER_RADIUS)
    disc = np.hypot(offsets[:, None], offsets) < _CELLS_PER_RADIUS - 0.2
    swept = ndimage.binary_dilation(np.asarray(canvas), disc)
    # Slivers between passes, of two cells at most, would each become a loop of waypoints.
    swept = ~ndimage.binary_propagation(ndimage.binary_erosion(~swept, border_value=1), mask=~swept)
    return Occupancy(np.where(swept, np.uint8(FREE), np.uint8(UNKNOWN)), resolution, (low[0], low[1], 0.0))
