"""A house as an agent meets it: where it can go, and what it sees there."""

from collections.abc import Sequence
from dataclasses import dataclass

from shared.navigation.graph import Graph
from shared.weights import Floats


@dataclass(frozen=True)
class House:
    graph: Graph
    views: Sequence[Floats]  # [36, feature width] for each viewpoint, in the graph's order
