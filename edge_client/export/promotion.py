"""Keeps a robot's bundle current while it trains, and never swaps in one that is clearly worse."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from scipy.special import bdtr

from edge_client.agents import agent_for
from edge_client.export.bundling import make_bundle
from edge_client.local_trainer import Source
from edge_client.runtime.bundle import (
    IMAGE,
    MANIFEST,
    PREVIOUS,
    Bundle,
    DamagedBundleError,
    Origin,
    is_bundle,
    keep_private,
    read_bundle,
    write_bundle,
)
from edge_client.runtime.policy import Policy
from edge_client.runtime.running import follow
from edge_client.runtime.snapshots import SiteSnapshot
from shared.errors import EdgenaviError, InputError
from shared.navigation.episode import Episode
from shared.seeds import stable_hash
from shared.settings.schema import Settings
from shared.weights import Weights
from sim_bridges.house import House
from sim_bridges.simulator import GraphSimulator

_HELD_BELOW = 2**63 // 10  # a tenth of all hashes
_SIGNIFICANCE = 0.05
# The test needs five lost episodes. A small site has fewer, and must still keep out a model that fails all.
_COLLAPSE = 3

_log = logging.getLogger(__name__)


class InUse(NamedTuple):
    """The current bundle's age, and its score on the held-out episodes."""

    exported_at: float  # seconds since 1970
    successes: int
    episodes: int  # none if no path is truly held out


class BundlePromoter:
    """Replaces the bundle in a folder with each model that is not clearly worse, and keeps the one before."""

    def __init__(self, folder: Path, source: Source) -> None:
        self._folder, self._source = folder, source
        self.in_use: InUse | None = None  # as of the latest offer

    def training_data(self, settings: Settings) -> tuple[Sequence[Episode], Mapping[str, House]]:
        """Returns the learner's data: everything but the episodes that bundles are judged on."""
        episodes, houses = self._source(settings)
        return split_episodes(episodes)[0], houses

    def offer(self, settings: Settings, weights: Weights, run: str = "", round_number: int = 0) -> bool:
        """Returns whether these weights became the current bundle.

        A failure is logged, so that training goes on.
        """
        try:
            return self._promote(settings, weights, run, round_number)
        except Exception as error:
            cause = error if isinstance(error, EdgenaviError | OSError) else repr(error)
            _log.warning("the bundle in %s was not updated: %s", self._folder, cause)
            return False

    def _promote(self, settings: Settings, weights: Weights, run: str, round_number: int) -> bool:
        """Compares the models. Whichever wins, the bundle gets the present site, with every demonstration."""
        episodes, houses = self._source(settings)
        current, origin = self._current(), Origin(run, round_number, ", ".join(houses))
        if current and current.settings.features != settings.features:
            raise InputError("it takes other features than this run, so move it away or use another folder")
        kept, held = split_episodes(episodes)
        uses_map = agent_for(settings).uses_map
        site = SiteSnapshot.of(houses.values(), episodes, settings.features) if uses_map else SiteSnapshot()
        int8, encoder = (current.int8, current.graphs.get(IMAGE)) if current else (False, None)
        new = make_bundle(settings, weights, int8, encoder, origin, site)
        after = _successes(new, kept, held, houses, settings.success_radius)
        is_same = current is not None and (new.graphs, new.files) == (current.graphs, current.files)
        before = (
            _successes(current, kept, held, houses, settings.success_radius)
            if current and not is_same
            else after
        )
        if swap := not is_same and not is_clearly_worse(before, after):
            if current:
                write_bundle(self._folder / PREVIOUS, current)
            write_bundle(self._folder, new)
        elif current and current.settings.agent == settings.agent and current.site != site:
            write_bundle(self._folder, replace(current, site=site))
        elif current:
            keep_private(self._folder)
        bundle, successes = (current, before) if current and not swap else (new, after)
        is_fair = held != kept
        self.in_use = InUse(self._exported_at(bundle), sum(successes) * is_fair, len(held) * is_fair)
        if not is_same:
            _log_promotion(self._folder, swap, before if current else [], after)
        return swap

    def _exported_at(self, bundle: Bundle) -> float:
        if not bundle.origin.date:  # Version 1 does not say.
            return (self._folder / MANIFEST).stat().st_mtime
        return datetime.strptime(bundle.origin.date, "%Y-%m-%dT%H:%M:%S%z").timestamp()

    def _current(self) -> Bundle | None:
        try:
            return read_bundle(self._folder) if is_bundle(self._folder) else None
        except DamagedBundleError as error:
            _log.warning("a damaged bundle counts as none: %s", error)
            return None


def split_episodes(episodes: Sequence[Episode]) -> tuple[list[Episode], list[Episode]]:
    """Returns the episodes to train on and those held out, which are whole paths chosen by their hash.

    A small house holds out at least its lowest hash and trains on at least its highest, so a lone path is
    on both sides.
    """
    hashes = [stable_hash("export", episode.scan, *episode.path) for episode in episodes]
    lowest, highest = min(hashes, default=0), max(hashes, default=0)
    kept, held = [], []
    for episode, value in zip(episodes, hashes, strict=True):
        if value == highest or (value != lowest and value >= _HELD_BELOW):
            kept.append(episode)
        else:
            held.append(episode)
    return kept, held or kept


def is_clearly_worse(old: Sequence[bool], new: Sequence[bool]) -> bool:
    """Whether the new model is worse on the same episodes, by McNemar's exact test, one-sided.

    Only episodes on which they differ count. Between equal models each is a coin toss.
    """
    lost = sum(before and not after for before, after in zip(old, new, strict=True))
    won = sum(new) - sum(old) + lost
    chance = bdtr(won, lost + won, 0.5)
    return bool(chance < _SIGNIFICANCE) or (not any(new) and lost >= _COLLAPSE)


def _successes(
    bundle: Bundle,
    kept: Sequence[Episode],
    held: Sequence[Episode],
    houses: Mapping[str, House],
    radius: float,
) -> list[bool]:
    """Returns the success of each held-out episode, with only the others as the bundle's demonstrations."""
    if not held:
        return []
    policy = Policy(bundle.holding(houses.values(), kept))
    simulator = GraphSimulator(houses.__getitem__)
    return [
        simulator.score(episode, [seen.viewpoint for seen, _ in follow(policy, simulator, episode)], radius)[
            "sr"
        ]
        > 0
        for episode in held
    ]


def _log_promotion(folder: Path, is_swapped: bool, before: Sequence[bool], after: Sequence[bool]) -> None:
    if not before:
        _log.info("wrote a bundle to %s", folder)
        return
    counts = len(before), sum(before), sum(after)
    verb = "replaced" if is_swapped else "kept"
    _log.info("%s %s: on %d episodes it succeeded %d times, the new one %d", verb, folder, *counts)
