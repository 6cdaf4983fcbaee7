"""The planner: an agent that knows its site's graph, and scores whole routes against an instruction."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from edge_client.agents.interface import Agent, Exported, Files, MapRuntime, Navigator
from edge_client.agents.planner.config import LAYERS, MATCH, PRESETS, SITE_LAYER, VIEWS, PlannerSettings
from shared.navigation.episode import Episode
from shared.weights import Weights

if TYPE_CHECKING:
    from edge_client.agents.dataset import Dataset
    from sim_bridges.house import House


class RoutePlanner(Agent[PlannerSettings]):
    """Its parts are imported late, as they need scipy, and every command looks up the agents' presets."""

    presets = PRESETS
    layers = LAYERS
    private_layers = (SITE_LAYER,)
    graphs = (VIEWS, MATCH)
    settings_type = PlannerSettings
    uses_map = True
    needs_captions = needs_demonstrations = False

    def initial_weights(self) -> Weights:
        from edge_client.agents.planner.tensors import initial_weights

        return initial_weights(self.settings)

    def tensor_shapes(self) -> dict[str, tuple[int, ...]]:
        from edge_client.agents.planner.tensors import tensor_shapes

        return tensor_shapes(self.settings)

    def dataset(self, houses: "Mapping[str, House]", episodes: Sequence[Episode]) -> "Dataset[Any]":
        from edge_client.agents.planner.training import PlannerDataset

        return PlannerDataset(self.settings, houses, episodes)

    def navigator(self, houses: "Mapping[str, House]", episodes: Sequence[Episode], device: str) -> Navigator:
        from edge_client.agents.planner import evaluation

        return evaluation.Navigator(self.settings, houses, episodes, device)

    def export(self, weights: Weights) -> Exported:
        from edge_client.agents.planner.export import export

        return export(self.settings, weights)

    def site_files(self, houses: "Mapping[str, House]", episodes: Sequence[Episode]) -> Files:
        from edge_client.agents.planner.site import Site, pack_sites

        return pack_sites([Site.of(house, episodes, self.settings.features) for house in houses.values()])

    def runtime(self, graphs: Files, files: Files) -> MapRuntime:
        from edge_client.agents.planner.runtime import PlannerRuntime

        return PlannerRuntime(self.settings, graphs, files)


AGENT = RoutePlanner
