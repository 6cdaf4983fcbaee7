"""The planner on a robot: its two ONNX graphs, with no torch."""

from edge_client.agents.interface import Files, MapRuntime
from edge_client.agents.planner.config import MATCH, VIEWS, PlannerSettings
from edge_client.agents.planner.features import Matches, Routes, Text
from edge_client.agents.planner.planning import Planner
from edge_client.agents.planner.scoring import Model, SiteIndex
from edge_client.runtime.sessions import OnnxGraph
from edge_client.runtime.snapshots import ImageFeatures
from shared.site.model import Site

MATCH_INPUTS = (*(f"text.{name}" for name in Text._fields), *(f"routes.{name}" for name in Routes._fields))


def onnx_model(graphs: Files) -> Model:
    views, match = OnnxGraph(graphs[VIEWS]), OnnxGraph(graphs[MATCH])
    return Model(
        lambda features: views.run({"features": features})[0],
        lambda text, routes: Matches(*match.run(dict(zip(MATCH_INPUTS, (*text, *routes), strict=True)))),
    )


class PlannerRuntime(MapRuntime):
    def __init__(self, settings: PlannerSettings, graphs: Files) -> None:
        self._settings, self._model = settings, onnx_model(graphs)

    def planner(self, site: Site, image_features: ImageFeatures) -> Planner:
        return Planner(SiteIndex(site, image_features, self._settings), self._model)
