"""The planner: an agent that knows its site's graph, and scores whole routes against an instruction."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from edge_client.agents.interface import Agent, Exported, Files, MapRuntime, Navigator
from edge_client.agents.planner.config import (
    LAYERS,
    MATCH,
    PRESETS,
    VIEWS,
    PlannerSettings,
    initial_weights,
    tensor_shapes,
)
from shared.navigation.episode import Episode
from shared.weights import Weights

if TYPE_CHECKING:
    from edge_client.agents.dataset import Dataset
    from sim_bridges.house import House


class RoutePlanner(Agent[PlannerSettings]):
    """The planner as an agent.

    It imports its parts late: they need scipy, and every command loads this class.
    """

    presets = PRESETS
    layers = LAYERS
    graphs = (VIEWS, MATCH)
    settings_type = PlannerSettings
    uses_map = True
    needs_captions = needs_demonstrations = False

    def initial_weights(self) -> Weights:
        return initial_weights(self.settings)

    def tensor_shapes(self) -> dict[str, tuple[int, ...]]:
        return tensor_shapes(self.settings)

    def dataset(self, houses: "Mapping[str, House]", episodes: Sequence[Episode]) -> "Dataset[Any]":
        from edge_client.agents.planner.training import PlannerDataset

        return PlannerDataset(self.settings, houses, episodes)

    def navigator(
        self,
        houses: "Mapping[str, House]",
        episodes: Sequence[Episode],
        device: str,
        demonstrations: Sequence[Episode] = (),
    ) -> Navigator:
        from edge_client.agents.planner.training import navigator

        return navigator(self.settings, houses, episodes, device, demonstrations)

    def export(self, weights: Weights) -> Exported:
        from edge_client.agents.planner.export import export

        return export(self.settings, weights)

    def runtime(self, graphs: Files, files: Files) -> MapRuntime:
        from edge_client.agents.planner.runtime import PlannerRuntime

        return PlannerRuntime(self.settings, graphs)


AGENT = RoutePlanner
