"""A house: a site together with what an agent sees at each of its viewpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

from shared.navigation.graph import Graph
from shared.site.model import Site
from shared.weights import Floats


@dataclass(frozen=True)
class House:
    site: Site
    views: Sequence[Floats]  # [36, feature width] for each viewpoint, in the graph's order

    @property
    def graph(self) -> Graph:
        return self.site.graph
