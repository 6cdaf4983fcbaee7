"""The shortest ways from one viewpoint to all others, by Dijkstra's search."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shared.navigation.distances import Metres

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Ways(NamedTuple):
    start: int
    metres: Metres  # infinite where there is no way
    before: NDArray[np.int32]

    @classmethod
    def from_start(cls, lanes: "csr_array", start: int) -> "Ways":
        from scipy.sparse.csgraph import dijkstra

        return cls(int(start), *dijkstra(lanes, indices=start, return_predecessors=True))

    def path_to(self, goal: int) -> list[int]:
        """Both ends and all between them, or nothing where no way leads there."""
        if np.isinf(self.metres[goal]):
            return []
        path = [goal]
        while path[-1] != self.start:
            path.append(self.before.item(path[-1]))
        return path[::-1]

    def nearest(self, count: int) -> NDArray[np.int64]:
        order = np.argsort(self.metres, kind="stable")[:count]
        return order[np.isfinite(self.metres[order])]
