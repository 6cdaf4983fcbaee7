"""Keeps a robot's bundle current while it trains, and never swaps in one that is clearly worse."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from edge_client.agents import agent_for
from edge_client.export.bundling import make_bundle
from edge_client.export.judging import Successes, judge, on_demonstrations, on_made_up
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
from edge_client.runtime.snapshots import SiteSnapshot
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.seeds import stable_hash
from shared.settings.schema import Settings
from shared.weights import Weights
from sim_bridges.house import House

_HELD_BELOW = 2**63 // 10  # a tenth of all hashes
_ENOUGH_TO_HOLD_OUT = 50  # demonstrations. A tenth of fewer could show no significant loss.

_log = logging.getLogger(__name__)


class InUse(NamedTuple):
    """The current bundle's age and score, and whether it was kept since the latest model is worse."""

    exported_at: float  # seconds since 1970
    successes: int
    episodes: int  # none if no path is truly held out
    is_kept: bool


class BundlePromoter:
    """Replaces the bundle in a folder with each model that is not clearly worse, and keeps the one before."""

    def __init__(self, folder: Path, source: Source, *, needs_score: bool = False) -> None:
        """With `needs_score`, even a small site holds demonstrations out."""
        self.folder, self._source, self._needs_score = folder, source, needs_score
        self.in_use: InUse | None = None  # as of the latest offer
        self._made_up: dict[int, list[bool]] = {}  # the successes of the latest two models

    def training_data(self, settings: Settings) -> tuple[Sequence[Episode], Mapping[str, House]]:
        """Returns the learner's data: everything but the episodes that are held out."""
        episodes, houses = self._source(settings)
        return self._split(settings, episodes)[0], houses

    def offer(self, settings: Settings, weights: Weights, run: str = "", round_number: int = 0) -> bool:
        """Returns whether these weights became the current bundle.

        Whichever model wins, the bundle gets the present site, with every demonstration.
        """
        episodes, houses = self._source(settings)
        current, origin = self._current(), Origin(run, round_number, ", ".join(houses))
        if current and current.settings.features != settings.features:
            raise InputError("it takes other features than this run, so move it away or use another folder")
        uses_map = agent_for(settings).uses_map
        site = SiteSnapshot.of(houses.values(), episodes, settings.features) if uses_map else SiteSnapshot()
        int8, encoder = (current.int8, current.graphs.get(IMAGE)) if current else (False, None)
        new = make_bundle(settings, weights, int8, encoder, origin, site)
        kept, trials = self._split(settings, episodes)
        is_held_out = trials != kept

        def demonstrated(bundle: Bundle) -> list[bool]:
            known = kept if is_held_out else ()
            return on_demonstrations(bundle, trials, known, houses, settings.success_radius)

        is_same = current is not None and _model_of(current) == _model_of(new)
        successes, is_worse = demonstrated(new), False
        if current and not is_same:
            made_up = self._on_made_up(current, new)
            before, after = Successes(demonstrated(current), made_up[0]), Successes(successes, made_up[1])
            if not any(before):
                raise InputError(
                    "nothing here can show that the new model is as good, so move the old one away"
                )
            is_worse, shortfall = judge(before, after, current.origin.shortfall, is_held_out=is_held_out)
            new = replace(new, origin=msgspec.structs.replace(new.origin, shortfall=shortfall))
            successes = list(before.demonstrations) if is_worse else successes
        in_use = self._keep(current, new) if current and (is_same or is_worse) else self._swap(current, new)
        score = (sum(successes), len(trials)) if is_held_out else (0, 0)
        self.in_use = InUse(self._exported_at(in_use), *score, is_kept=is_worse)
        if not current:
            _log.info("wrote a bundle to %s", self.folder)
        elif not is_same:
            _log_comparison(self.folder, is_worse, before, after)
        return in_use is new

    def _split(self, settings: Settings, episodes: Sequence[Episode]) -> tuple[list[Episode], list[Episode]]:
        """Returns the episodes to train on, and those to judge on.

        A small site's few corrections are all that it can teach the fleet. So it trains on all of them, if
        there are made-up instructions to judge on too.
        """
        is_small = len(episodes) < _ENOUGH_TO_HOLD_OUT and not self._needs_score
        if is_small and agent_for(settings).made_up_trials():
            return list(episodes), list(episodes)
        return split_episodes(episodes)

    def _on_made_up(self, current: Bundle, new: Bundle) -> tuple[list[bool], list[bool]]:
        if current.settings.agent != new.settings.agent:
            return [], []
        models = {hash(_model_of(bundle)): bundle for bundle in (current, new)}
        self._made_up = {key: self._made_up.get(key) or on_made_up(each) for key, each in models.items()}
        before, after = self._made_up.values()
        return before, after

    def _swap(self, current: Bundle | None, new: Bundle) -> Bundle:
        if current:
            write_bundle(self.folder / PREVIOUS, current)
        write_bundle(self.folder, new)
        return new

    def _keep(self, current: Bundle, new: Bundle) -> Bundle:
        if current.settings.agent == new.settings.agent and current.site != new.site:
            write_bundle(self.folder, replace(current, site=new.site))
        else:
            keep_private(self.folder)
        return current

    def _exported_at(self, bundle: Bundle) -> float:
        if not bundle.origin.date:  # Version 1 does not say.
            return (self.folder / MANIFEST).stat().st_mtime
        return datetime.strptime(bundle.origin.date, "%Y-%m-%dT%H:%M:%S%z").timestamp()

    def _current(self) -> Bundle | None:
        try:
            return read_bundle(self.folder) if is_bundle(self.folder) else None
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


def _model_of(bundle: Bundle) -> frozenset[tuple[str, bytes]]:
    return frozenset([*bundle.graphs.items(), *bundle.files.items()])


def _log_comparison(folder: Path, is_kept: bool, before: Successes, after: Successes) -> None:
    counts = (
        f"on {len(old)} {kind} it succeeded {sum(old)} times, the new one {sum(new)}"
        for kind, old, new in zip(("episodes", "made-up instructions"), before, after, strict=True)
        if old
    )
    level, verb = (logging.WARNING, "kept") if is_kept else (logging.INFO, "replaced")
    _log.log(level, "%s %s: %s", verb, folder, "; ".join(counts))
