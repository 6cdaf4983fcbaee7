"""The planner on a robot: its ONNX graphs and the text encoder, with no torch."""

from functools import cache

from edge_client.agents.interface import Files, MapRuntime
from edge_client.agents.planner.base import base_graph
from edge_client.agents.planner.config import MATCH, READER, VIEWS, PlannerSettings
from edge_client.agents.planner.features import Matches, Routes, Text
from edge_client.agents.planner.planning import Planner
from edge_client.agents.planner.reader.encoder import open_encoder
from edge_client.agents.planner.reader.features import Sentence
from edge_client.agents.planner.reader.reading import Network, Reader
from edge_client.agents.planner.scoring import Model, SiteIndex
from edge_client.runtime.sessions import OnnxGraph
from edge_client.runtime.snapshots import ImageFeatures
from shared.site.model import Site
from shared.weights import Floats

MATCH_INPUTS = (*(f"text.{name}" for name in Text._fields), *(f"routes.{name}" for name in Routes._fields))


def onnx_model(graphs: Files) -> Model:
    """Returns the model in these graphs. One that has no reader reads as the base model does."""
    views, match = OnnxGraph(graphs[VIEWS]), OnnxGraph(graphs[MATCH])
    return Model(
        lambda features: views.run({"features": features})[0],
        lambda text, routes: Matches(*match.run(dict(zip(MATCH_INPUTS, (*text, *routes), strict=True)))),
        _onnx_reader(graphs[READER]) if READER in graphs else _base_network(),
    )


def base_reader(files: Files | None = None) -> Reader:
    """Returns the base model's reader, on the encoder in a bundle's files or else on this machine's."""
    return Reader(open_encoder(files), lambda sentence: _base_network()(sentence))


class PlannerRuntime(MapRuntime):
    def __init__(self, settings: PlannerSettings, graphs: Files, files: Files) -> None:
        self._settings, self._model, self._base_reader = settings, onnx_model(graphs), base_reader(files)

    def planner(self, site: Site, image_features: ImageFeatures) -> Planner:
        return Planner(SiteIndex(site, image_features, self._settings, self._base_reader), self._model)


@cache
def _base_network() -> Network:
    return _onnx_reader(base_graph(READER))


def _onnx_reader(graph: bytes) -> Network:
    loaded = OnnxGraph(graph)

    def read(sentence: Sentence) -> tuple[Floats, Floats]:
        tokens, whole = loaded.run(sentence._asdict())
        return tokens, whole

    return read
