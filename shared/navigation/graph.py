"""A house's navigation graph."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shared.navigation.observation import Candidate


class Graph:
    """Viewpoints at camera positions (metres, z up), and the links that can be walked both ways."""

    def __init__(
        self,
        scan: str,
        viewpoints: Sequence[str],
        positions: ArrayLike,
        links: Iterable[tuple[int, int]],
        excluded: Iterable[str] = (),
    ) -> None:
        self.scan = scan
        self.viewpoints = tuple(viewpoints)
        self.index = {viewpoint: number for number, viewpoint in enumerate(self.viewpoints)}
        self.positions = np.asarray(positions, np.float64).reshape(-1, 3)
        self.excluded = frozenset(excluded)  # listed in the source, but not part of the graph
        linked: list[set[int]] = [set() for _ in self.viewpoints]
        for a, b in links:
            if a != b:
                linked[a].add(b)
                linked[b].add(a)
        self.neighbours = tuple(tuple(sorted(others)) for others in linked)

    def linked(self, a: str, b: str) -> bool:
        return self.index[b] in self.neighbours[self.index[a]]

    def candidates(self, viewpoint: str) -> tuple[Candidate, ...]:
        here = self.index[viewpoint]
        others = list(self.neighbours[here])
        offsets = (self.positions[others] - self.positions[here]).tolist()
        return tuple(
            Candidate.at_offset(self.viewpoints[other], *offset)
            for other, offset in zip(others, offsets, strict=True)
        )

    @cached_property
    def distances(self) -> NDArray[np.float64]:
        """[viewpoints, viewpoints] metres along the graph; infinite where there is no way."""
        # scipy is slow to import, and a robot that only runs a policy never gets here.
        from scipy.sparse.csgraph import csgraph_from_dense, dijkstra

        lengths = np.full((len(self.viewpoints),) * 2, np.inf)
        for here, others in enumerate(map(list, self.neighbours)):
            lengths[here, others] = np.linalg.norm(self.positions[others] - self.positions[here], axis=1)
        return np.asarray(dijkstra(csgraph_from_dense(lengths, null_value=np.inf)))

    def distance(self, a: str, b: str) -> float:
        return float(self.distances[self.index[a], self.index[b]])

    def length(self, path: Sequence[str]) -> float:
        return math.fsum(self.distance(a, b) for a, b in pairwise(path))
