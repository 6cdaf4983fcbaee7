"""A site made ready for planning and for training: all that depends on no weights and no instruction."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from edge_client.agents.planner.associations import Associations
from edge_client.agents.planner.config import PlannerSettings
from edge_client.agents.planner.instructions import Instruction, read_instruction
from edge_client.agents.planner.language.naming import site_reader, speak_of_names
from edge_client.agents.planner.memory import Memory
from edge_client.agents.planner.routes import Layout, Tree
from edge_client.agents.planner.sights import Sights
from edge_client.agents.planner.site import Site
from shared.navigation.distances import Ways

_FAR_SIGHTS = 16
_FEW = 20  # demonstrations


class SiteIndex:
    def __init__(self, site: Site, settings: PlannerSettings) -> None:
        self.site, self.graph, self._model = site, site.graph, settings.model
        self.layout = Layout(site.graph.positions, site.graph.lengths)
        self.sights = Sights(site.captions, site.features, settings.features.width)
        self.memory = Memory(site.demonstrations)
        self.reader = site_reader(site.graph, site.captions, self.memory)
        if self.reader:
            names = self.reader.gazetteer.names
            self.sights.add_names(self.graph, ((w, name) for name, each in names.items() for w in each))

    @cached_property
    def associations(self) -> Associations | None:
        """None where demonstrations are read as names: there one of them must move no other plan."""
        shown = self.memory.current
        is_read = self.reader and (len(shown) < _FEW or speak_of_names(shown))
        return Associations(self.graph, shown) if shown and not is_read else None

    def read(self, words: Sequence[str]) -> Instruction:
        return read_instruction(words[: self._model.max_words], self._model.vocabulary, self.sights.name_keys)

    def tree(
        self, ways: Ways, heading: float, horizon: int, keys: Sequence[str], also: Iterable[int]
    ) -> Tree:
        """The routes to the nearest waypoints, and at any distance to `also` and to where the words show."""
        waypoints = ways.nearest(horizon)
        far = [*also, *(self.sights.showing(keys, _FAR_SIGHTS) if len(waypoints) == horizon else ())]
        reached = np.array([waypoint for waypoint in far if np.isfinite(ways.metres[waypoint])], np.int64)
        return self.layout.tree(ways, heading, np.concatenate([waypoints, reached]))
