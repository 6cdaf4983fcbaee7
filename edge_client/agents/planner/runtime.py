"""The planner on a robot: its two ONNX graphs, with no torch."""

from collections.abc import Sequence

from edge_client.agents.interface import Files
from edge_client.agents.planner.config import MATCH, VIEWS, PlannerSettings
from edge_client.agents.planner.inputs import Matches, Routes, Text
from edge_client.agents.planner.planning import Planner
from edge_client.agents.planner.scoring import Model, RouteScorer
from edge_client.agents.planner.site import Site, unpack_sites
from edge_client.agents.planner.site_index import SiteIndex
from edge_client.runtime.sessions import OnnxGraph
from shared.navigation.episode import Episode
from sim_bridges.house import House

MATCH_INPUTS = (*(f"text.{name}" for name in Text._fields), *(f"routes.{name}" for name in Routes._fields))


def onnx_model(graphs: Files) -> Model:
    views, match = OnnxGraph(graphs[VIEWS]), OnnxGraph(graphs[MATCH])
    return Model(
        lambda features: views.run({"features": features})[0],
        lambda text, routes: Matches(*match.run(dict(zip(MATCH_INPUTS, (*text, *routes), strict=True)))),
    )


class PlannerRuntime:
    def __init__(self, settings: PlannerSettings, graphs: Files, files: Files) -> None:
        self._settings, self._model = settings, onnx_model(graphs)
        self._sites = unpack_sites(files, settings.features.width)
        self.scans = list(self._sites)

    def at_home(self, scan: str) -> Planner:
        return self._planner(self._sites[scan])

    def in_house(self, house: House, demonstrations: Sequence[Episode]) -> Planner:
        return self._planner(Site.of(house, demonstrations, self._settings.features))

    def _planner(self, site: Site) -> Planner:
        index = SiteIndex(site, self._settings)
        return Planner(
            index, RouteScorer(index, self._model, self._settings.options, self._settings.success_radius)
        )
