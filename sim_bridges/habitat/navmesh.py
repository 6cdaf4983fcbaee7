"""Where an agent can stand and walk in a house, and how far apart places are on foot."""

import logging
import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from shared.errors import InputError
from shared.reading import file_stamp
from sim_bridges.camera import USUAL_METRES_UP
from sim_bridges.habitat.coordinates import Point
from sim_bridges.habitat.library import configuration, import_habitat
from sim_bridges.habitat.scenes import loading

STRIDE = 0.25  # metres, as in VLN-CE
_MAX_ASIDE, _MAX_RISE = 1.0, 1.0  # metres that a point may be moved to bring it onto the navmesh

_log = logging.getLogger(__name__)


class Navmesh:
    def __init__(self, pathfinder: Any) -> None:
        self._pathfinder = pathfinder

    def snap(self, point: Point) -> Point | None:
        """The nearest place to stand. habitat-sim's own answer may be NaN, or on another storey."""
        x, y, z = _point(self._pathfinder.snap_point(np.array(point, np.float32)))
        is_near = math.hypot(x - point[0], z - point[2]) <= _MAX_ASIDE and abs(y - point[1]) <= _MAX_RISE
        return (x, y, z) if is_near else None

    def floor_under(self, camera: Point) -> Point | None:
        # Connectivity files do give the camera's height, but it is often wrong.
        return self.snap((camera[0], camera[1] - USUAL_METRES_UP, camera[2]))

    def distance(self, start: Point, end: Point) -> float:
        """Geodesic; infinite where there is no way."""
        return float(self._shortest(start, end).geodesic_distance)

    def walk(self, start: Point, end: Point) -> list[Point]:
        """Where the agent is at first and after each stride along the shortest way. Walls stop a stride."""
        trail = [start]
        for corner in map(_point, self._shortest(start, end).points[1:]):
            strides = math.ceil(math.dist(trail[-1], corner) / STRIDE)
            for aim in np.linspace(trail[-1], corner, strides + 1, dtype=np.float32)[1:]:
                trail.append(_point(self._pathfinder.try_step(np.array(trail[-1], np.float32), aim)))
        return trail

    def _shortest(self, start: Point, end: Point) -> Any:
        path = import_habitat().ShortestPath()
        path.requested_start, path.requested_end = np.array([start, end], np.float32)
        self._pathfinder.find_path(path)
        return path


def open_navmesh(scene: Path) -> Navmesh:
    """The one stored beside the mesh, or else one computed for habitat-sim's default agent."""
    stored = scene.with_suffix(".navmesh")
    if not stored.exists():
        return _compute(scene, file_stamp(scene))
    pathfinder = import_habitat().PathFinder()
    if not pathfinder.load_nav_mesh(str(stored)):
        raise InputError(
            f"{stored}: is damaged or not a navmesh; copy it again, or delete it to have one computed"
        )
    return Navmesh(pathfinder)


@lru_cache(maxsize=128)
def _compute(scene: Path, stamp: object) -> Navmesh:
    _log.info("%s has no .navmesh beside it, so one is computed", scene)
    habitat = import_habitat()
    pathfinder, settings = habitat.PathFinder(), habitat.NavMeshSettings()
    settings.set_defaults()
    with loading(scene), habitat.Simulator(configuration(str(scene))) as simulator:
        simulator.recompute_navmesh(pathfinder, settings)
    # Asking a pathfinder without a navmesh anything else would crash the process.
    if not pathfinder.is_loaded or not pathfinder.navigable_area > 0:
        raise InputError(
            f"{scene}: has no navmesh, and no floor to compute one from; check that the mesh is in metres "
            f"with z up, or put {scene.stem}.navmesh beside it"
        )
    return Navmesh(pathfinder)


def _point(vector: Sequence[float]) -> Point:
    return float(vector[0]), float(vector[1]), float(vector[2])
