"""Plans with the torch model, as a simulation does to score a model that has no bundle yet."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from edge_client.agents.planner.config import PlannerSettings
from edge_client.agents.planner.inputs import Matches, Routes, Text
from edge_client.agents.planner.network import Network
from edge_client.agents.planner.planning import Planner
from edge_client.agents.planner.scoring import Model, RouteScorer
from edge_client.agents.planner.site import TEXT, Site, site_files, unpack_sites
from edge_client.agents.planner.site_index import SiteIndex
from edge_client.learning.tensors import as_tensors
from shared.navigation.episode import Episode
from shared.weights import Floats, Weights
from sim_bridges.house import House


def torch_model(network: Network, device: str) -> Model:
    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(device)

    @torch.inference_mode()
    def project_views(features: Floats) -> Floats:
        return network.project_views(tensor(features)).cpu().numpy()

    @torch.inference_mode()
    def match(text: Text, routes: Routes) -> Matches:
        found = network.match(Text(*map(tensor, text)), network.encode_steps(Routes(*map(tensor, routes))))
        return Matches(*(part.cpu().numpy() for part in found))

    return Model(project_views, match)


class Navigator:
    """A model that holds a site plans there with its demonstrations. A global one has none."""

    def __init__(
        self,
        settings: PlannerSettings,
        houses: Mapping[str, House],
        episodes: Sequence[Episode],
        device: str,
    ) -> None:
        self._settings, self._episodes, self._device = settings, episodes, device
        self._sites = {scan: Site.of(house, (), settings.features) for scan, house in houses.items()}
        self._indexes: dict[str, SiteIndex] = {}
        self._indexed: bytes | None = None

    def __call__(self, weights: Weights) -> list[list[str]]:
        self._index(site_files(weights))
        shared = {name: values for name, values in weights.items() if values.dtype == np.float32}
        model = torch_model(Network(as_tensors(shared, self._device)), self._device)
        planners = {
            scan: Planner(
                index, RouteScorer(index, model, self._settings.options, self._settings.success_radius)
            )
            for scan, index in self._indexes.items()
        }
        return [
            planner.plan(episode.instruction, planner.graph.index[episode.path[0]], episode.heading).route
            for episode in self._episodes
            for planner in [planners[episode.scan]]
        ]

    def _index(self, files: Mapping[str, bytes]) -> None:
        if self._indexed != (text := files.get(TEXT, b"")):
            own = unpack_sites(files, self._settings.features.width)
            self._indexed, self._indexes = text, {}
            for scan, site in self._sites.items():
                known = own[scan].demonstrations if scan in own else ()
                self._indexes[scan] = SiteIndex(replace(site, demonstrations=known), self._settings)
