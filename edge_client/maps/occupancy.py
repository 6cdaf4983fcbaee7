"""A Nav2 occupancy map, read by the rules of nav2_map_server, and the part where a round robot fits."""

import io
import math
import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
from scipy.spatial import KDTree

from edge_client.maps.map_file import read_map_file, read_point
from shared.errors import InputError
from shared.records import Record
from shared.site.imports import Backdrop
from shared.site.store import SiteStore

MAX_CELLS = 64_000_000  # 400 m by 400 m at 5 cm
FREE, UNKNOWN, OCCUPIED = 254, 205, 0  # the shades that map_saver writes
DOUBTFUL = 100  # seen, and neither free nor occupied, as a grey wall is
KEEPOUT = 150  # floor that a mask forbids
MAX_WALL_POINTS = 1_000_000  # 50 km of outline at 5 cm
_JPEG_NOISE = 5  # shades
_ROUNDING = 0.001  # positions are written to the millimetre

Points = NDArray[np.float64]  # [n, 2]


@dataclass(frozen=True)
class Occupancy:
    cells: NDArray[np.uint8]  # [rows, columns], the bottom row first
    resolution: float  # metres a cell
    origin: tuple[float, float, float]  # x, y and yaw of the bottom left corner

    def to_world(self, cells: ArrayLike) -> Points:
        """Returns the points in metres at (column, row), where whole numbers are the cells' corners."""
        return np.asarray(np.asarray(cells) * self.resolution @ self._rotation().T + self.origin[:2])

    def to_cells(self, points: ArrayLike) -> Points:
        return np.asarray((np.asarray(points) - self.origin[:2]) @ self._rotation() / self.resolution)

    def at(self, points: ArrayLike) -> NDArray[np.uint8]:
        columns, rows = np.floor(self.to_cells(points)).T
        inside = (rows >= 0) & (rows < self.cells.shape[0]) & (columns >= 0) & (columns < self.cells.shape[1])
        found = np.full(len(rows), UNKNOWN, np.uint8)
        found[inside] = self.cells[rows[inside].astype(int), columns[inside].astype(int)]
        return found

    def along(self, a: ArrayLike, b: ArrayLike) -> set[int]:
        """Returns the states of the cells on a straight line."""
        start, end = np.asarray(a, float), np.asarray(b, float)
        steps = min(4 * math.dist(start, end) / self.resolution, 100_000)
        return set(np.unique(self.at(np.linspace(start, end, 2 + int(steps)))).tolist())

    def known_window(self, margin: float = 0.0) -> tuple[slice, ...]:
        """Returns the rows and columns that show anything, and `margin` metres more. SLAM pads its maps."""
        known, more = self.cells != UNKNOWN, math.ceil(margin / self.resolution)
        return tuple(
            slice(max(int(line.argmax()) - more, 0), len(line) - int(line[::-1].argmax()) + more)
            for line in (known.any(axis=1), known.any(axis=0))
        )

    def without(self, mask: "Occupancy") -> "Occupancy":
        """Closes each cell whose centre is occupied in the mask, which has its own origin and scale."""
        cells = self.cells.copy()
        centres = np.arange(cells.shape[1]) + 0.5
        for number, row in enumerate(cells):
            points = self.to_world(np.column_stack([centres, np.full_like(centres, number + 0.5)]))
            row[(mask.at(points) == OCCUPIED) & (row == FREE)] = KEEPOUT
        return replace(self, cells=cells)

    def as_backdrop(self) -> Backdrop:
        png = io.BytesIO()
        Image.fromarray(self.cells[::-1]).save(png, "PNG")
        return Backdrop(png.getvalue(), self.resolution, self.origin)

    def _rotation(self) -> Points:
        cos, sin = math.cos(self.origin[2]), math.sin(self.origin[2])
        return np.array([[cos, -sin], [sin, cos]])


def stored_occupancy(store: SiteStore, name: str) -> Occupancy | None:
    """Returns the occupancy map that a site is drawn over, if it has one."""
    backdrop = store.read_backdrop(name)
    fault = f"{store.path}: the picture of {name} is damaged; import the map again"
    return _decode(backdrop, fault) if backdrop else None


def stored_keepout(store: SiteStore, name: str) -> Occupancy:
    """Returns the keep-out mask of a site that was imported with one."""
    fault = f"{store.path}: the keep-out mask of {name} is missing or damaged; import the map with its mask"
    if (mask := store.read_keepout(name)) is None:
        raise InputError(fault)
    return _decode(mask, fault)


def _decode(stored: Backdrop, fault: str) -> Occupancy:
    try:
        with Image.open(io.BytesIO(stored.png)) as picture:
            return Occupancy(np.asarray(picture.convert("L"))[::-1], stored.resolution, stored.origin)
    except OSError:
        raise InputError(fault) from None


def read_occupancy_file(path: Path, notes: list[str]) -> Occupancy:
    kind, description = read_map_file(path)
    if kind != "occupancy":
        raise InputError(f"{path}: is a graph; expected the YAML file of an occupancy map")
    return read_occupancy(description, notes)


def read_occupancy(description: Record, notes: list[str]) -> Occupancy:
    resolution, origin = description.field("resolution"), description.field("origin")
    if not 0.001 <= resolution.as_number() <= 10:
        raise resolution.error("expected metres a cell, from 0.001 to 10")
    if len(origin.as_list()) != 3:
        raise origin.error("expected [x, y, yaw]")
    x, y = read_point(origin)
    mode = description.field("mode").as_text().lower() if description.has("mode") else "trinary"
    if mode not in ("trinary", "scale", "raw"):
        raise description.field("mode").error(f"expected trinary, scale or raw, found {mode[:60]!r}")
    states = _states_of_shades(description, mode)
    shades, opaque = _read_picture(_find_picture(description, notes))
    # map_saver writes unknown cells in a grey that its own `free_thresh` of 0.25 reads back as free,
    # which would lay waypoints all round the outside of the building.
    if mode == "trinary" and states[UNKNOWN] == FREE and shades.max() > UNKNOWN:
        states[UNKNOWN] = UNKNOWN
    if mode != "raw":
        states[(states == UNKNOWN) & _darker_than_unseen(description, shades, states)] = DOUBTFUL
    cells = states[shades]
    cells[~opaque] = UNKNOWN
    notes += _notes_on_yaw(origin.items()[2])
    return Occupancy(cells[::-1], resolution.as_number(), (x, y, 0.0))


def _darker_than_unseen(
    description: Record, shades: NDArray[np.uint8], states: NDArray[np.uint8]
) -> NDArray[np.bool_]:
    """Returns which shades are nearer to a wall's than the grey of cells that were never seen.

    That grey is the one along the picture's edge, as Cartographer's 128 is, or else map_saver's.
    """
    negate = description.field("negate").as_flag()
    edge = int(np.median(np.concatenate([shades[0], shades[-1], shades[:, 0], shades[:, -1]])))
    unseen = edge if states[edge] == UNKNOWN else 255 - UNKNOWN if negate else UNKNOWN
    return np.asarray((np.arange(256) - unseen) * (1 if negate else -1) > _JPEG_NOISE)


def _notes_on_yaw(yaw: Record) -> list[str]:
    """Returns a note unless the yaw is 0. Nav2's localizer and costmaps ignore it, and so do we."""
    if str(yaw.value).lower().lstrip("+-.") == "nan":  # map_saver writes this for a map without a rotation
        return [f"{yaw.file.name} has no number as its origin's yaw, so we took 0"]
    ignored = (
        f"{yaw.file.name} gives its origin a yaw of {yaw.as_number():g}; Nav2 takes it as 0, and so did we"
    )
    return [ignored] * (abs(yaw.as_number()) > 1e-4)


def _find_picture(description: Record, notes: list[str]) -> Path:
    """Returns the map's picture. A map that was copied from a robot may still name its path there."""
    written, folder = description.field("image").as_text(), description.file.parent
    named, beside = folder / written, folder / PureWindowsPath(written).name
    if os.path.isfile(named) or not os.path.isfile(beside):  # noqa: PTH113  # Path's raises if access is denied.
        return named
    notes.append(
        f"there is no {written}, so we took the {beside.name} that lies beside {description.file.name}"
    )
    return beside


def _states_of_shades(description: Record, mode: str) -> NDArray[np.uint8]:
    free, occupied = (description.field(key).as_number() for key in ("free_thresh", "occupied_thresh"))
    if not 0 <= free <= occupied <= 1:
        raise description.error("expected 0 <= free_thresh <= occupied_thresh <= 1")
    negate = description.field("negate").as_flag()
    shade = np.arange(256)
    if mode == "raw":  # percentages, whatever `negate` says
        chance = np.where(shade <= 100, shade / 100, np.nan)
    else:
        chance = shade / 255 if negate else 1 - shade / 255
    is_free, is_occupied = (chance < free) | (chance == 0), (chance > occupied) | (chance == 1)
    between = np.where((chance > 0.5) & (mode == "raw"), DOUBTFUL, UNKNOWN)
    return np.select([is_free, is_occupied], [FREE, OCCUPIED], between).astype(np.uint8)


def _read_picture(path: Path) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Returns each pixel's mean of red, green and blue, and whether it is opaque."""
    too_large = InputError(f"{path}: has more than the limit of {MAX_CELLS:,} cells; crop it or coarsen it")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            picture = Image.open(path, formats=["PPM", "PNG", "BMP", "JPEG", "TIFF", "GIF"])
        with picture:
            if picture.width * picture.height > MAX_CELLS:
                raise too_large
            if picture.mode.startswith("I"):  # 16 bits
                return (np.asarray(picture) >> 8).astype(np.uint8), np.ones(picture.size[::-1], bool)
            pixels = np.asarray(picture.convert("RGBA"))
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged, or no picture ({error})"
        raise InputError(f"{path}: the map's picture cannot be read: {cause}") from None
    return (pixels[..., :3].sum(axis=2, dtype=np.uint16) // 3).astype(np.uint8), pixels[..., 3] == 255


class FreeSpace:
    """The part of an occupancy map in which a robot of some radius can move.

    Unknown cells and the map's edge count as walls. Walls are kept as points along the outline of the free
    cells, so distances are not tied to the grid.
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
