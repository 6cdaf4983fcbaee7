"""The navigation graph of a site or a house, and whether a route can be driven on it."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from shared.navigation.distances import Distances, Ways
from shared.navigation.observation import Candidate

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_KEPT_SEARCHES = 4  # a plan asks again and again from the ends of its few alternatives


class Graph:
    """Viewpoints at camera positions (metres, z up), and the lanes that lead from one to another.

    A link is a lane each way. A `one_way` pair is a single lane, even where the two are linked as well.
    """

    def __init__(
        self,
        scan: str,
        viewpoints: Sequence[str],
        positions: ArrayLike,
        links: Iterable[tuple[int, int]],
        excluded: Iterable[str] = (),
        *,
        one_way: Iterable[tuple[int, int]] = (),
        names: Iterable[Iterable[str]] = (),
        floors: Iterable[str] = (),
    ) -> None:
        self.scan = scan
        self.viewpoints = tuple(viewpoints)
        self.index = {viewpoint: number for number, viewpoint in enumerate(self.viewpoints)}
        self.positions = np.asarray(positions, np.float64).reshape(-1, 3)
        self.excluded = frozenset(excluded)  # listed in the source, but not part of the graph
        self.names = tuple(map(tuple, names)) or ((),) * len(self.viewpoints)  # what people call each
        self.floors = tuple(floors) or ("",) * len(self.viewpoints)
        single = set(one_way)
        both_ways = (lane for a, b in links for lane in ((a, b), (b, a)) if lane[::-1] not in single)
        ahead: list[set[int]] = [set() for _ in self.viewpoints]
        for a, b in chain(single, both_ways):
            if a != b:
                ahead[a].add(b)
        self.neighbours = tuple(tuple(sorted(others)) for others in ahead)  # where each one's lanes lead
        self.is_two_way = all(a == b or a in ahead[b] for a, b in single)

    def linked(self, a: str, b: str) -> bool:
        """Whether a lane leads from a to b."""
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
    def lengths(self) -> "csr_array":
        """The metres of each lane as [from, to], in the order of `neighbours`.

        A lane of 0 m is a stored zero.
        """
        # scipy is slow to import, and a robot that only runs a policy never gets here.
        from scipy.sparse import csr_array

        degrees = list(map(len, self.neighbours))
        ends = np.fromiter(chain.from_iterable(self.neighbours), np.int32)
        metres = np.linalg.norm(self.positions[ends] - np.repeat(self.positions, degrees, axis=0), axis=1)
        return csr_array((metres, ends, np.cumsum([0, *degrees], dtype=np.int32)), (len(degrees),) * 2)

    @cached_property
    def distances_from(self) -> Distances:
        """`distances_from(a)[b]` is the metres from viewpoint number a to b, along the lanes."""
        return Distances(self.lengths)

    @cached_property
    def distances_to(self) -> Distances:
        """`distances_to(b)[a]` is the metres from viewpoint number a to b, along the lanes."""
        return self.distances_from if self.is_two_way else Distances(self.lengths.T.tocsr())

    @cached_property
    def distances_around(self) -> Distances:
        """How near viewpoints are along the graph, whichever way its lanes point."""
        return self.distances_from if self.is_two_way else Distances(self.lengths, directed=False)

    @cached_property
    def ways_from(self) -> Callable[[int], Ways]:
        """The shortest ways from a viewpoint's number. The latest are cached, and must not be changed."""
        return lru_cache(_KEPT_SEARCHES)(partial(Ways.from_start, self.lengths))

    def distance(self, a: str, b: str) -> float:
        start, end = self.index[a], self.index[b]
        if end in (others := self.neighbours[start]):  # a lane is straight, so no way is shorter
            return float(self.lengths.data[self.lengths.indptr[start] + others.index(end)])
        return 0.0 if start == end else self.distances_from(start).item(end)

    def length(self, path: Sequence[str]) -> float:
        return math.fsum(self.distance(a, b) for a, b in pairwise(path))

    def shortest_path(self, a: str, b: str) -> list[str]:
        """Returns the shortest path with both its ends, or nothing where no way leads from a to b."""
        return [self.viewpoints[number] for number in self.ways_from(self.index[a]).path_to(self.index[b])]


def walk_faults(graph: Graph, viewpoints: Sequence[str], advice: str = "") -> list[str]:
    """Returns every reason why a route cannot be driven. It may stand still. `advice` follows a gap."""
    faults = [
        f"waypoint {viewpoint!r} is {'excluded from' if viewpoint in graph.excluded else 'not in'} "
        f"the graph of {graph.scan}"
        for viewpoint in dict.fromkeys(viewpoints)
        if viewpoint not in graph.index
    ]
    return faults + [
        f"the step from {a!r} to {b!r} goes against a one-way lane in the graph of {graph.scan}"
        if graph.linked(b, a)
        else f"there is no edge from {a!r} to {b!r} in the graph of {graph.scan}{advice}"
        for a, b in dict.fromkeys(pairwise(viewpoints))
        if a != b and a in graph.index and b in graph.index and not graph.linked(a, b)
    ]


def fill_gaps(graph: Graph, viewpoints: Sequence[str]) -> tuple[str, ...]:
    """Returns the route with each gap between its waypoints filled by a shortest way, if there is one."""
    filled = list(viewpoints[:1])
    for a, b in pairwise(viewpoints):
        is_gap = a in graph.index and b in graph.index and not graph.linked(a, b)
        filled += (graph.shortest_path(a, b)[1:] if is_gap else []) or [b]
    return tuple(filled)
