"""EnvDrop (Tan et al., 2019): an agent that needs no map, and chooses one step at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from edge_client.agents.envdrop.config import (
    ENCODE,
    LAYERS,
    MEMORY_LAYER,
    PRESETS,
    STEP,
    EnvDropSettings,
    initial_weights,
    tensor_shapes,
)
from edge_client.agents.envdrop.runtime import EnvDropRuntime, Network
from edge_client.agents.interface import Agent, Exported, Files, Navigator, Runtime
from shared.navigation.episode import Episode
from shared.navigation.words import split_words
from shared.weights import Weights

if TYPE_CHECKING:
    from edge_client.agents.dataset import Dataset
    from sim_bridges.house import House

_RARE = 0.001  # of the instructions: among thousands that crowd workers wrote, one always runs on


class EnvDrop(Agent[EnvDropSettings]):
    settings_type = EnvDropSettings
    presets = PRESETS
    layers = LAYERS
    private_layers = (MEMORY_LAYER,)
    graphs = (ENCODE, STEP)

    def initial_weights(self) -> Weights:
        return initial_weights(self.settings)

    def tensor_shapes(self) -> dict[str, tuple[int, ...]]:
        return tensor_shapes(self.settings)

    def dataset(self, houses: "Mapping[str, House]", episodes: Sequence[Episode]) -> "Dataset[Any]":
        from edge_client.agents.envdrop.training import EnvDropDataset

        return EnvDropDataset(self.settings, houses, episodes)

    def navigator(
        self,
        houses: "Mapping[str, House]",
        episodes: Sequence[Episode],
        device: str,
        demonstrations: Sequence[Episode] = (),
    ) -> Navigator:
        from edge_client.agents.envdrop.training import navigator

        return navigator(self.settings, houses, episodes, device)

    def notes_about(self, episodes: Sequence[Episode]) -> Iterator[str]:
        model = self.settings.model
        if moves := [len(e.path) - 1 for e in episodes if len(e.path) - 1 > model.max_steps]:
            yield (
                f"paths with more moves than model.max_steps, {model.max_steps}, after which EnvDrop stops: "
                f"{len(moves):,}, of up to {max(moves):,}; "
                f"train with --set model.max_steps={max(moves) + 1}, or with --preset planner"
            )
        words = [count for e in episodes if (count := len(split_words(e.instruction))) > model.max_words]
        if len(words) > _RARE * len(episodes):
            yield (
                f"instructions with more words than model.max_words, {model.max_words}, after which EnvDrop "
                f"stops reading: {len(words):,}, of up to {max(words):,}; "
                f"train with --set model.max_words={max(words)}"
            )

    def export(self, weights: Weights) -> Exported:
        from edge_client.agents.envdrop.export import export

        return export(self.settings, weights)

    def runtime(self, graphs: Files, files: Files) -> Runtime:
        return EnvDropRuntime(self.settings, Network(graphs))


AGENT = EnvDrop
