"""A snapshot of a robot's site, as its state and its bundle hold it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from shared.navigation.episode import Episode
from shared.navigation.views import COLUMNS
from shared.settings.schema import FeatureSettings
from shared.site.model import Site, Waypoint
from shared.site.rules import NO_WAYPOINT_RULES, FixtureActions, LaneRules, WaypointRules
from sim_bridges.house import House

ImageFeatures = NDArray[np.float16] | None  # [waypoints, 12 headings, width], for a model that takes images


class _StoredEpisode(msgspec.Struct, omit_defaults=True):
    instr_id: str
    path_id: str
    scan: str
    instruction: str
    path: tuple[str, ...]
    heading: float
    language: str
    stops_before_goal: tuple[str, ...] = msgspec.field(name="stops")
    intent: str = "go"
    avoid: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    past: tuple[tuple[str, ...], ...] = ()


class _StoredSite(msgspec.Struct, omit_defaults=True):
    """A site's map in columns, with a row for each waypoint, and its demonstrations."""

    scan: str
    waypoints: Sequence[str]
    positions: list[list[float]]
    lanes: Sequence[Sequence[int]]  # where each waypoint's open lanes lead
    names: Sequence[tuple[str, ...]]
    floors: Sequence[str]
    captions: Sequence[tuple[str, ...]]
    demonstrations: list[_StoredEpisode]
    waypoint_rules: dict[str, WaypointRules] = {}
    lane_rules: list[tuple[str, str, LaneRules]] = []
    fixture_actions: list[FixtureActions] = []


@dataclass(frozen=True)
class SiteSnapshot:
    """A robot's site, packed.

    A global model's snapshot is empty, and a simulation's may hold several sites.
    """

    text: bytes = field(default=b"", repr=False)  # JSON: a list of `_StoredSite`
    features: bytes = field(default=b"", repr=False)  # the sites' `ImageFeatures`, one after another
    folder: Path | None = None  # where the site is kept, and may have changed since

    @classmethod
    def of(
        cls, houses: Iterable[House], episodes: Sequence[Episode], settings: FeatureSettings
    ) -> "SiteSnapshot":
        homes = list(houses)
        pooled = (image_features(house, settings) for house in homes)
        return cls(
            msgspec.json.encode([_pack(house.site, episodes) for house in homes]),
            b"".join(each.astype("<f2").tobytes() for each in pooled if each is not None),
            homes[0].site.folder if len(homes) == 1 else None,
        )

    def unpack(self, width: int) -> dict[str, tuple[Site, ImageFeatures]]:
        """Returns each site by its name, with its image features of this width."""
        sites, first = {}, 0
        features = np.frombuffer(self.features, "<f2").reshape(-1, COLUMNS, width)
        for stored in msgspec.json.decode(self.text or b"[]", type=list[_StoredSite]):
            own, first = features[first : first + len(stored.waypoints)], first + len(stored.waypoints)
            sites[stored.scan] = _unpack(stored), own if len(own) else None
        return sites


def image_features(house: House, settings: FeatureSettings) -> ImageFeatures:
    """Returns each viewpoint's features, averaged over the three rows of views."""
    if settings.kind != "image":
        return None
    limit = np.finfo(np.float16).max
    rows = (views.reshape(-1, COLUMNS, settings.width).mean(0) for views in house.views)
    return np.stack([each.clip(-limit, limit).astype(np.float16) for each in rows])


def _pack(site: Site, episodes: Sequence[Episode]) -> _StoredSite:
    graph = site.graph
    own = [
        _StoredEpisode(
            e.instr_id,
            e.path_id,
            e.scan,
            e.instruction,
            e.path,
            e.heading,
            e.language,
            e.stops[:-1],
            e.intent,
            e.avoid,
            e.actions,
            e.past,
        )
        for e in episodes
        if e.scan == site.name
    ]
    columns = graph.viewpoints, graph.positions.tolist(), graph.neighbours, graph.names, graph.floors
    rules = {name: each.rules for name, each in site.waypoints.items() if each.rules != NO_WAYPOINT_RULES}
    lane_rules = [(*lane, each) for lane, each in site.lane_rules.items()]
    return _StoredSite(site.name, *columns, site.captions, own, rules, lane_rules, [*site.fixture_actions])


def _unpack(stored: _StoredSite) -> Site:
    ids = stored.waypoints
    waypoints = map(Waypoint, ids, map(tuple, stored.positions), stored.floors, stored.names, stored.captions)
    lanes = ((start, ids[end]) for start, ends in zip(ids, stored.lanes, strict=True) for end in ends)
    fields = (
        msgspec.structs.replace(each, stops_before_goal=(*each.stops_before_goal, each.path[-1]))
        for each in stored.demonstrations
    )
    ruled = (replace(each, rules=stored.waypoint_rules.get(each.id, each.rules)) for each in waypoints)
    site = Site.of(stored.scan, ruled, lanes).with_lane_rules({(a, b): r for a, b, r in stored.lane_rules})
    return replace(site, fixture_actions=tuple(stored.fixture_actions)).with_episodes(
        Episode(*msgspec.structs.astuple(each)) for each in fields
    )
