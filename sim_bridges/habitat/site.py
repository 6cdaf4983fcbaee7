"""A house's graph laid on its navmesh."""

import math
from collections.abc import Sequence
from pathlib import Path

from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.observation import Candidate
from sim_bridges.habitat.continuous import ContinuousEpisode
from sim_bridges.habitat.coordinates import Point, to_habitat
from sim_bridges.habitat.navmesh import open_navmesh


class Site:
    def __init__(self, graph: Graph, scene: Path) -> None:
        self.graph, self.scene = graph, scene
        self.navmesh = open_navmesh(scene)
        self.cameras = dict(zip(graph.viewpoints, map(to_habitat, graph.positions), strict=True))
        floors = {viewpoint: self.navmesh.floor_under(camera) for viewpoint, camera in self.cameras.items()}
        self.floors = {viewpoint: floor for viewpoint, floor in floors.items() if floor}

    def candidates(self, viewpoint: str, standing: Point) -> list[Candidate]:
        """The neighbours that can be walked to. Real navmeshes have gaps where the graph has links."""
        return [
            each
            for each in self.graph.candidates(viewpoint)
            if self._leads(standing, self.floors.get(each.viewpoint))
        ]

    def route(self, episode: Episode) -> list[Point]:
        """The reference path on the navmesh, less what is cut off. Empty where the start or the goal is."""
        points: Sequence[Point | None]
        if isinstance(episode, ContinuousEpisode):
            points = [self.navmesh.snap(point) for point in episode.route]
        else:
            points = [self.floors.get(viewpoint) for viewpoint in episode.path]
        if points[0] is None or not self._leads(points[0], points[-1]):
            return []
        return [point for point in points if point and self._leads(points[0], point)]

    def _leads(self, start: Point, end: Point | None) -> bool:
        return end is not None and math.isfinite(self.navmesh.distance(start, end))
