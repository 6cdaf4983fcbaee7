"""Distances and shortest ways along a graph, in memory that is bounded however large the graph is."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array


Metres = NDArray[np.float64]

_KEPT = 2**21  # distances, of 8 bytes each
_SMALL = 512  # viewpoints: up to here a call of Dijkstra costs more than its search, so one finds all rows


class Distances:
    """A function from a viewpoint's number to the metres to each viewpoint, infinite where no way leads.

    The rows that were used last are kept, and must not be changed. Threads may share one.
    """

    def __init__(self, lengths: "csr_array", *, directed: bool = True) -> None:
        from scipy.sparse.csgraph import dijkstra

        search, size = partial(dijkstra, lengths, directed), lengths.shape[0]
        self._row: Callable[[int], Metres] = (
            search().__getitem__ if size <= _SMALL else lru_cache(max(1, _KEPT // size))(search)
        )

    def __call__(self, source: int) -> Metres:
        return self._row(int(source))


class Ways(NamedTuple):
    """The shortest ways from one viewpoint to all others, by Dijkstra's search."""

    start: int
    metres: Metres  # infinite where there is no way
    before: NDArray[np.int32]

    @classmethod
    def from_start(cls, lanes: "csr_array", start: int) -> "Ways":
        from scipy.sparse.csgraph import dijkstra

        return cls(int(start), *dijkstra(lanes, indices=start, return_predecessors=True))

    def path_to(self, goal: int) -> list[int]:
        """Returns the path with both its ends, or nothing where no way leads there."""
        if np.isinf(self.metres[goal]):
            return []
        path = [goal]
        while path[-1] != self.start:
            path.append(self.before.item(path[-1]))
        return path[::-1]

    def nearest(self, count: int) -> NDArray[np.int64]:
        order = np.argsort(self.metres, kind="stable")[:count]
        return order[np.isfinite(self.metres[order])]
