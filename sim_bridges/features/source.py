"""Joins a house's graph to the features that a run or a policy asks for."""

from pathlib import Path

import numpy as np

from shared.errors import InputError
from shared.navigation.graph import Graph
from shared.navigation.views import VIEWS
from shared.settings.schema import FeatureSettings
from shared.weights import Floats
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.captions import CaptionViews
from sim_bridges.features.conversion import open_features
from sim_bridges.house import House

# HAMT's and DUET's files append ImageNet's class logits to an encoder's features.
_CLASS_LOGITS = 1000
_ENCODER_WIDTHS = (512, 768, 1024, 2048)


def describe_features(choice: str) -> FeatureSettings:
    """Returns the settings for `--features captions`, `none` or a file."""
    if choice == "captions":
        return FeatureSettings(kind="captions")
    if choice == "none":
        return FeatureSettings(kind="none")
    if not Path(choice).exists():
        raise InputError(f"--features {choice}: there is no such file; give captions, none or a feature file")
    store = open_features(Path(choice))
    return FeatureSettings(kind="image", width=_without_logits(store.width), encoder=store.encoder)


def load_house(
    folder: DataFolder,
    scan: str,
    features: FeatureSettings,
    file: Path | None = None,
    *,
    needs_captions: bool = True,
) -> House:
    """Returns a house with its views.

    One with no captions at all is refused if the agent `needs_captions`.
    """
    site = folder.read_map(scan)
    if features.kind == "image":
        return House(site, _image_views(site.graph, features, file))
    if file is not None:
        raise InputError(f"{file}: this model takes no image features (it uses {features.kind!r})")
    if features.kind == "none":
        return House(site, [np.zeros((VIEWS, features.width), np.float32)] * len(site.waypoints))
    site = folder.captioned(scan) if needs_captions or folder.has_captions(site.name) else site
    return House(site, CaptionViews(site.captions, features.width))


def _image_views(graph: Graph, features: FeatureSettings, file: Path | None) -> list[Floats]:
    if file is None:
        raise InputError(
            f"this model needs a file of {features.width}-wide image features", argument="features"
        )
    store = open_features(file)
    if features.width not in (store.width, _without_logits(store.width)):
        raise InputError(
            f"{file}: its features are {store.width} wide, and this model takes {features.width}"
        )
    if store.encoder and features.encoder and store.encoder != features.encoder:
        raise InputError(
            f"{file}: was made by the encoder {store.encoder_name!r} ({store.encoder}), "
            f"and this model takes features from another ({features.encoder})"
        )
    return [views[:, : features.width] for views in store.views(graph.scan, graph.viewpoints)]


def _without_logits(width: int) -> int:
    return width - _CLASS_LOGITS if width - _CLASS_LOGITS in _ENCODER_WIDTHS else width
