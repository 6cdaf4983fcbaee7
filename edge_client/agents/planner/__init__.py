"""The planner: an agent that knows its site's graph, and scores whole routes against an instruction."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from edge_client.agents.interface import Agent, Exported, Files, MapRuntime, Navigator
from edge_client.agents.planner.base import base_graph
from edge_client.agents.planner.config import (
    LAYERS,
    MATCH,
    PRESETS,
    READER,
    VIEWS,
    PlannerSettings,
    fits_the_base,
    initial_weights,
    tensor_shapes,
)
from shared.navigation.episode import Episode
from shared.weights import Weights

if TYPE_CHECKING:
    from edge_client.agents.dataset import Dataset
    from shared.site.model import Site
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

        return PlannerDataset.of(self.settings, houses, episodes)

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

    def ready_made(self) -> tuple[Files, Files] | None:
        from edge_client.agents.planner.reader.encoder import encoder_files

        if not fits_the_base(self.settings):
            return None
        return {name: base_graph(name) for name in (VIEWS, MATCH, READER)}, encoder_files()

    def made_up_trials(self) -> "Sequence[tuple[Site, Sequence[Episode]]]":
        from edge_client.agents.planner.trials import made_up_trials

        return made_up_trials()

    def fetch(self) -> None:
        from edge_client.agents.planner.reader.encoder import fetch_encoder

        fetch_encoder()

    def runtime(self, graphs: Files, files: Files) -> MapRuntime:
        from edge_client.agents.planner.runtime import PlannerRuntime

        return PlannerRuntime(self.settings, graphs, files)


AGENT = RoutePlanner
