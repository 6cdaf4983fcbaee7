"""Joins a house's graph to the features that a run or a policy asks for."""

from pathlib import Path

import numpy as np

from shared.errors import InputError
from shared.navigation.graph import Graph
from shared.navigation.views import VIEWS
from shared.settings.schema import FeatureSettings
from shared.weights import Floats
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.captions import caption_views
from sim_bridges.features.store import FeatureStore
from sim_bridges.house import House


def describe_features(choice: str) -> FeatureSettings:
    """The settings for `--features captions`, `none` or a file."""
    if choice == "captions":
        return FeatureSettings(kind="captions")
    if choice == "none":
        return FeatureSettings(kind="none")
    store = FeatureStore(Path(choice))
    return FeatureSettings(kind="image", width=store.width, encoder=store.encoder)


def load_house(folder: DataFolder, scan: str, features: FeatureSettings, file: Path | None = None) -> House:
    graph = folder.graph(scan)
    if features.kind == "image":
        return House(graph, _image_views(graph, features, file))
    if file is not None:
        raise InputError(f"{file}: this model takes no image features (it uses {features.kind!r})")
    if features.kind == "none":
        return House(graph, [np.zeros((VIEWS, features.width), np.float32)] * len(graph.viewpoints))
    captions = folder.captions(scan)
    return House(
        graph, [caption_views(captions[viewpoint], features.width) for viewpoint in graph.viewpoints]
    )


def _image_views(graph: Graph, features: FeatureSettings, file: Path | None) -> list[Floats]:
    if file is None:
        raise InputError(f"this model takes {features.width}-wide image features: give --features FILE")
    return FeatureStore(file).views(graph.scan, graph.viewpoints)
