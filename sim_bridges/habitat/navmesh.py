"""Finds where an agent can stand and walk in a house, and places the house's graph on that navmesh."""

import logging
import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.observation import Candidate
from shared.reading import file_stamp
from sim_bridges.camera import USUAL_METRES_UP
from sim_bridges.habitat.continuous import ContinuousEpisode
from sim_bridges.habitat.library import Point, configuration, import_habitat, loading, to_habitat

STRIDE = 0.25  # metres, as in VLN-CE
_MAX_SIDEWAYS, _MAX_RISE = 1.0, 1.0  # metres that a point may be moved to bring it onto the navmesh

_log = logging.getLogger(__name__)


class Navmesh:
    def __init__(self, pathfinder: Any) -> None:
        self._pathfinder = pathfinder

    def snap(self, point: Point) -> Point | None:
        """Returns the nearest point to stand on, or None if habitat-sim's is NaN or on another storey."""
        x, y, z = _point(self._pathfinder.snap_point(np.array(point, np.float32)))
        is_near = math.hypot(x - point[0], z - point[2]) <= _MAX_SIDEWAYS and abs(y - point[1]) <= _MAX_RISE
        return (x, y, z) if is_near else None

    def floor_under(self, camera: Point) -> Point | None:
        # Connectivity files do give the camera's height, but it is often wrong.
        return self.snap((camera[0], camera[1] - USUAL_METRES_UP, camera[2]))

    def distance(self, start: Point, end: Point) -> float:
        """Returns the geodesic distance in metres, which is infinite if there is no path."""
        return float(self._shortest_path(start, end).geodesic_distance)

    def walk(self, start: Point, end: Point) -> list[Point]:
        """Returns the agent's position at the start and after each stride. A wall ends a stride early."""
        track = [start]
        for corner in map(_point, self._shortest_path(start, end).points[1:]):
            strides = math.ceil(math.dist(track[-1], corner) / STRIDE)
            for target in np.linspace(track[-1], corner, strides + 1, dtype=np.float32)[1:]:
                track.append(_point(self._pathfinder.try_step(np.array(track[-1], np.float32), target)))
        return track

    def _shortest_path(self, start: Point, end: Point) -> Any:
        path = import_habitat().ShortestPath()
        path.requested_start, path.requested_end = np.array([start, end], np.float32)
        self._pathfinder.find_path(path)
        return path


def open_navmesh(scene: Path) -> Navmesh:
    """Returns the navmesh stored beside the mesh, or else computes one for habitat-sim's default agent."""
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


class NavigableHouse:
    """A house whose viewpoints have been placed on its navmesh."""

    def __init__(self, graph: Graph, scene: Path) -> None:
        self.graph, self.scene = graph, scene
        self.navmesh = open_navmesh(scene)
        self.cameras = dict(zip(graph.viewpoints, map(to_habitat, graph.positions), strict=True))
        floors = {viewpoint: self.navmesh.floor_under(camera) for viewpoint, camera in self.cameras.items()}
        self.floor_points = {viewpoint: floor for viewpoint, floor in floors.items() if floor}

    def candidates(self, viewpoint: str, standing: Point) -> list[Candidate]:
        """Returns the neighbours that can be walked to. A navmesh may have gaps where a graph has links."""
        return [
            each
            for each in self.graph.candidates(viewpoint)
            if self._is_reachable(standing, self.floor_points.get(each.viewpoint))
        ]

    def route(self, episode: Episode) -> list[Point]:
        """Returns the reachable points of the reference path, or [] if the start or the goal is cut off."""
        points: Sequence[Point | None]
        if isinstance(episode, ContinuousEpisode):
            points = [self.navmesh.snap(point) for point in episode.route]
        else:
            points = [self.floor_points.get(viewpoint) for viewpoint in episode.path]
        if points[0] is None or not self._is_reachable(points[0], points[-1]):
            return []
        return [point for point in points if point and self._is_reachable(points[0], point)]

    def _is_reachable(self, start: Point, end: Point | None) -> bool:
        return end is not None and math.isfinite(self.navmesh.distance(start, end))
