"""Parts of a graph that a robot cannot get to, or cannot leave."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from shared.navigation.graph import Graph


def about_lone_viewpoints(graphs: Iterable[Graph]) -> Iterator[str]:
    alone = [
        f"{graph.viewpoints[number]} in {graph.scan}"
        for graph in graphs
        for number in np.flatnonzero(_is_alone(graph))
    ]
    if alone:
        yield f"viewpoints without a link: {len(alone)}, such as {alone[0]}"


def about_reach(graph: Graph) -> Iterator[str]:
    """As seen from the largest part within which every waypoint leads to every other."""
    _, parts = connected_components(graph.lengths, connection="strong")
    alone = _is_alone(graph)
    main = int((np.bincount(parts)[parts] * ~alone).argmax())
    entered, left = np.isfinite(graph.distances_from(main)), np.isfinite(graph.distances_to(main))
    home = graph.viewpoints[main]
    for cut_off, fault, cause in (
        (~entered & ~left & ~alone, f"cannot be reached from {home}, nor lead there", "a link missing"),
        (~entered & left, f"cannot be reached from {home}", "a one-way lane the wrong way round"),
        (entered & ~left, f"cannot be left for {home}", "the lane back missing"),
    ):
        if cut_off.any():
            example = graph.viewpoints[cut_off.argmax()]
            yield f"waypoints that {fault}: {cut_off.sum():,}, such as {example}; is {cause}?"


def _is_alone(graph: Graph) -> NDArray[np.bool_]:
    alone: NDArray[np.bool_] = np.diff(graph.lengths.indptr) == 0
    alone[graph.lengths.indices] = False
    return alone
