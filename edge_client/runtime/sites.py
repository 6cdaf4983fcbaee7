"""Keeps a planner on its site: the one in a data folder as that changes, or else the one in its bundle."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_client.agents.interface import MapRuntime, SitePlanner
from edge_client.runtime.snapshots import ImageFeatures, SiteSnapshot, image_features
from shared.errors import InputError
from shared.records import Problems
from shared.settings.schema import FeatureSettings
from shared.site.model import Site
from shared.site.store import choose_site, stamps
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.source import load_house


class PlannedSite(NamedTuple):
    site: Site
    planner: SitePlanner


CurrentSite = Callable[[], PlannedSite]  # returns the same pair for as long as the site is unchanged


def open_site(
    runtime: MapRuntime,
    settings: FeatureSettings,
    snapshot: SiteSnapshot,
    data: Path | None,
    scan: str | None,
    feature_file: Path | None,
) -> CurrentSite:
    """Returns the planner of the site in `data`, else in the snapshot's folder, else in the snapshot."""
    held = snapshot.unpack(settings.width)
    if data is not None:
        folder = DataFolder(data)
        own = [] if scan else [name for name in held if name in folder.scans()]
        name = choose_site(own or folder.scans(), scan, str(data))
        folder.demonstrations([name])  # Whoever names a folder is told of its faults at once.
        return _FollowedSite(runtime, settings, folder, name, feature_file, held.get(name))
    if feature_file or (scan and not held):
        raise InputError("a scan or a feature file goes with a site: give its data folder too")
    if not held:
        return _no_site
    name = choose_site(list(held), scan, "this bundle")
    if (
        snapshot.folder
        and snapshot.folder.is_dir()
        and name in (folder := DataFolder(snapshot.folder)).names()
    ):
        return _FollowedSite(runtime, settings, folder, name, None, held[name])
    planned = PlannedSite(held[name][0], runtime.planner(*held[name]))
    return lambda: planned


def _no_site() -> PlannedSite:
    raise InputError("this bundle is a fleet's, and holds no site: give the site's data folder too")


class _FollowedSite:
    """Reads a site again whenever one of its files has changed.

    While its map is absent, the last one holds.
    """

    def __init__(
        self,
        runtime: MapRuntime,
        settings: FeatureSettings,
        folder: DataFolder,
        name: str,
        feature_file: Path | None,
        held: tuple[Site, ImageFeatures] | None,
    ) -> None:
        self._runtime, self._settings, self._folder, self._name = runtime, settings, folder, name
        self._feature_file, self._held = feature_file, held
        self._lock = threading.Lock()
        self._files: list[Path] = []
        self._stamps: object = None
        self._site, features = self._read()
        self._planner = runtime.planner(self._site, features)

    def __call__(self) -> PlannedSite:
        with self._lock:
            if stamps(self._files) != self._stamps and self._name in self._folder.names():
                site, features = self._read()
                if site != self._site:
                    self._site, self._planner = site, self._runtime.planner(site, features)
            return PlannedSite(self._site, self._planner)

    def _read(self) -> tuple[Site, ImageFeatures]:
        folder, name = self._folder, self._name
        files = folder.files(name)
        before = stamps(files) if folder.files(name) == files else None
        if self._settings.kind == "image" and self._feature_file is None and self._held:
            site = folder.read_map(name)
            features = _by_waypoint(site, *self._held)
        else:
            house = load_house(folder, name, self._settings, self._feature_file, needs_captions=False)
            site, features = house.site, image_features(house, self._settings)
        # One bad line must not keep a closed lane from counting.
        folder.demonstrations([name], skip_faults=True)  # This logs the faults.
        self._files, self._stamps = files, before
        # A correction counts even while its path cannot be driven.
        return site.with_demonstrations(folder.read_demonstrations(name, Problems())), features


def _by_waypoint(site: Site, held: Site, features: ImageFeatures) -> ImageFeatures:
    """Returns a bundle's features in the order of the site's present waypoints.

    A new waypoint shows nothing.
    """
    if features is None:
        return None
    padded = np.concatenate([features, np.zeros_like(features[:1])])
    return padded[[held.graph.index.get(name, -1) for name in site.waypoints]]
