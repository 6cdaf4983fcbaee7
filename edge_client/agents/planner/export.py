"""Traces the planner's network into ONNX graphs, for any number of words and routes."""

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from edge_client.agents.interface import Exported, Files
from edge_client.agents.planner.base import base_weights
from edge_client.agents.planner.config import MATCH, READER, VIEWS, PlannerSettings
from edge_client.agents.planner.features import Matches, Routes, Text
from edge_client.agents.planner.model import Network, torch_model
from edge_client.agents.planner.reader.encoder import encoder_files
from edge_client.agents.planner.reader.features import INPUT_WIDTH, Sentence, Token, encode
from edge_client.agents.planner.runtime import MATCH_INPUTS, base_reader, onnx_model
from edge_client.agents.planner.scoring import Model, RouteScorer, SiteIndex
from edge_client.export.tracing import trace
from shared.navigation.lexicon import DIRECTIONS, LANDMARKS
from shared.navigation.views import COLUMNS
from shared.site.model import Site, Waypoint, both_ways
from shared.weights import Weights

_FREE_AXES = {
    "features": {0: "slots"},
    "vectors": {0: "tokens"},
    "same": {0: "tokens", 1: "tokens"},
    "text.tokens": {0: "line"},
    "text.facts": {0: "line"},
    "text.words": {1: "words"},
    "text.phrases": {1: "phrases", 2: "words"},
    "text.landmarks": {1: "landmarks"},
    "text.landmark_phrases": {1: "phrases", 2: "landmarks"},
    "text.shown": {1: "landmarks", 3: "nodes"},
    **{f"routes.{name}": {1: "nodes"} for name in Routes._fields},
    "routes.ancestors": {1: "nodes", 2: "nodes"},
}
_CHECKS = ((1, 1), (9, 4), (30, 40), (120, 15))  # words, waypoints


def export(settings: PlannerSettings, weights: Weights) -> Exported:
    network = Network({name: torch.tensor(w) for name, w in (base_weights() | weights).items()})
    model = torch_model(network, "cpu")
    fed: dict[str, Tensor] = {}

    def recording(text: Text, routes: Routes) -> Matches:
        fed.update(zip(MATCH_INPUTS, map(torch.tensor, (*text, *routes)), strict=True))
        return model.match(text, routes)

    def match(*inputs: Tensor) -> tuple[Tensor, ...]:
        text, routes = Text(*inputs[: len(Text._fields)]), Routes(*inputs[len(Text._fields) :])
        return tuple(network.match(text, network.encode_steps(routes)))

    def largest_difference(graphs: Files) -> float:
        models = model, onnx_model(graphs)
        pairs = ([_example_confidences(settings, each, *sizes) for each in models] for sizes in _CHECKS)
        return float(np.max([np.abs(ours - theirs).max() for ours, theirs in pairs]))

    _example_confidences(settings, model._replace(match=recording), words=17, waypoints=11)
    features = {"features": torch.zeros(3, settings.features.width)}
    sentence = dict(zip(Sentence._fields, (torch.zeros(5, INPUT_WIDTH), torch.zeros(5, 5)), strict=True))
    graphs = {
        VIEWS: trace(network.project_views, features, ["projected"], _FREE_AXES),
        MATCH: trace(match, fed, Matches._fields, _FREE_AXES),
        READER: trace(network.read, sentence, ["tokens", "sentence"], _FREE_AXES),
    }
    return Exported(graphs, largest_difference, encoder_files())


def _example_confidences(settings: PlannerSettings, model: Model, words: int, waypoints: int) -> np.ndarray:
    """Returns the probabilities of the likeliest routes, and of the reading, for made-up words and sites."""
    random = np.random.default_rng(words)
    things = [entry[0] for entry in LANDMARKS[:40]]
    links = [(str(number), str(random.integers(number))) for number in range(1, waypoints)]
    positions = random.uniform(0, (9, 9, 1), (waypoints, 3)).tolist()
    captions = [tuple(" ".join(random.choice(things, 3)) for _ in range(4)) for _ in range(waypoints)]
    places = (Waypoint(str(n), tuple(positions[n]), captions=captions[n]) for n in range(waypoints))
    site = Site.of("example", places, both_ways(links))
    features = random.random((waypoints, COLUMNS, settings.features.width)).astype(np.float16)
    said = random.choice(things + [entry[0] for entry in DIRECTIONS], words).tolist()
    index = SiteIndex(site, features if settings.features.kind == "image" else None, settings, base_reader())
    choices, _ = RouteScorer(index, model).score(said, site.graph.ways_from(0), 0, {})
    outputs = model.read(encode([Token(word) for word in said], index.encoder))
    read = (expit(each).ravel() for each in outputs)
    return np.concatenate([np.sort([each.probability for each in choices]), *read])
