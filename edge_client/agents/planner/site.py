"""A robot's site as plain data, and as the private tensors that carry it into its own model and bundle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from edge_client.agents.planner.config import SITE_LAYER
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.views import COLUMNS
from shared.settings.schema import FeatureSettings
from sim_bridges.house import House

TEXT, FEATURES = "site", "features"  # a bundle's files; a model's tensors are `site.<file>`


@dataclass(frozen=True)
class Site:
    graph: Graph
    captions: Sequence[Sequence[str]]
    features: NDArray[np.float16] | None  # of images: [waypoints, 12 headings, width]
    demonstrations: Sequence[Episode]  # the oldest first

    @classmethod
    def of(cls, house: House, episodes: Sequence[Episode], features: FeatureSettings) -> "Site":
        pooled = None
        if features.kind == "image":
            limit = np.finfo(np.float16).max
            rows = (views.reshape(-1, COLUMNS, features.width).mean(0) for views in house.views)
            pooled = np.stack([each.clip(-limit, limit).astype(np.float16) for each in rows])
        return cls(house.graph, house.captions, pooled, [e for e in episodes if e.scan == house.graph.scan])


class _Stored(msgspec.Struct):
    scan: str
    waypoints: tuple[str, ...]
    positions: list[list[float]]
    lanes: tuple[tuple[int, ...], ...]
    names: tuple[tuple[str, ...], ...]
    floors: tuple[str, ...]
    captions: Sequence[Sequence[str]]
    demonstrations: Sequence[Episode]


def pack_sites(sites: Sequence[Site]) -> dict[str, bytes]:
    stored = [
        _Stored(
            graph.scan,
            graph.viewpoints,
            graph.positions.tolist(),
            graph.neighbours,
            graph.names,
            graph.floors,
            site.captions,
            site.demonstrations,
        )
        for site in sites
        for graph in [site.graph]
    ]
    features = b"".join(site.features.astype("<f2").tobytes() for site in sites if site.features is not None)
    return {TEXT: msgspec.json.encode(stored)} | ({FEATURES: features} if features else {})


def unpack_sites(files: Mapping[str, bytes], width: int) -> dict[str, Site]:
    """By scan. A global model has none."""
    sites, first = {}, 0
    features = np.frombuffer(files.get(FEATURES, b""), "<f2").reshape(-1, COLUMNS, width)
    for each in msgspec.json.decode(files.get(TEXT, b"[]"), type=list[_Stored]):
        lanes = [(here, there) for here, others in enumerate(each.lanes) for there in others]
        graph = Graph(
            each.scan, each.waypoints, each.positions, (), one_way=lanes, names=each.names, floors=each.floors
        )
        own, first = features[first : first + len(each.waypoints)], first + len(each.waypoints)
        sites[each.scan] = Site(graph, each.captions, own if len(own) else None, each.demonstrations)
    return sites


def as_private_tensors(files: Mapping[str, bytes]) -> dict[str, NDArray[np.uint8]]:
    return {f"{SITE_LAYER}.{name}": np.frombuffer(content, np.uint8) for name, content in files.items()}


def site_files(weights: Mapping[str, NDArray[np.generic]]) -> dict[str, bytes]:
    prefix = f"{SITE_LAYER}."
    return {name.removeprefix(prefix): w.tobytes() for name, w in weights.items() if name.startswith(prefix)}
