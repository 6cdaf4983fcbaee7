"""What a robot learns from, as its data folder changes."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from edge_client.agents import agent_for
from edge_client.federation.problems import UnfitError
from shared.errors import InputError, did_you_mean
from shared.navigation.episode import Episode
from shared.reading import file_stamp
from shared.settings.schema import FeatureSettings, Settings
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.source import load_house
from sim_bridges.house import House

_log = logging.getLogger(__name__)


class Demonstrations:
    """A learner's source: the train split of some houses, as it is at each turn.

    Once it has been read, an edit that breaks the folder is logged and the last good data is used.
    """

    def __init__(
        self,
        folder: DataFolder,
        scans: Sequence[str],
        *,
        languages: Sequence[str] = (),
        feature_file: Path | None = None,
    ) -> None:
        self._folder, self._scans = folder, scans
        self._languages, self._feature_file = languages, feature_file
        self._features: FeatureSettings | None = None
        self._episodes: Sequence[Episode] = ()
        self._houses: dict[str, House] = {}
        self._house_stamps: dict[str, object] = {}
        self._noted: set[str] = set()
        self._digest, self._digest_stamp, self._fault = "", [(0, 0)], ""

    def __call__(self, settings: Settings) -> tuple[Sequence[Episode], Mapping[str, House]]:
        if settings.features != self._features:
            self._features, self._episodes, self._houses = settings.features, (), {}
        agent = agent_for(settings)
        try:
            episodes = self.episodes(required=agent.needs_demonstrations)
            houses = {
                scan: self._house(scan, settings.features, agent.needs_captions) for scan in self._scans
            }
        except (InputError, OSError) as error:
            if not self._houses:
                raise
            _log.warning("%s; training on the data as it was before", error)
        else:
            if episodes != self._episodes:
                self._note_lengths(episodes, settings)
            self._episodes, self._houses = episodes, houses
        return self._episodes, self._houses

    def episodes(self, *, required: bool = True) -> list[Episode]:
        if (episodes := self._folder.demonstrations(self._scans, self._languages)) or not required:
            return episodes
        raise InputError(
            f"{self._folder.annotation_file('train')}: has no episode in {', '.join(self._scans)}"
        )

    def digest(self) -> str:
        """It changes with a demonstration, waypoint, name, caption or feature, but not at a mere save."""
        try:
            train = [self._folder.annotation_file("train")] if "train" in self._folder.splits() else []
            files = [file for scan in self._scans for file in self._folder.house_files(scan)]
            if (stamp := self._stamp(*files, *train)) != self._digest_stamp:
                self._digest_stamp = stamp
                # A feature file may hold gigabytes, so only its stamp counts.
                content = self.episodes(required=False), [*map(Path.read_bytes, files)], self._stamp()
                self._digest, self._fault = hashlib.sha256(msgspec.json.encode(content)).hexdigest(), ""
        except (InputError, OSError) as error:
            if str(error) != self._fault:
                _log.warning("%s; the data counts as unchanged", error)
            self._fault = str(error)
        return self._digest

    def _stamp(self, *files: Path) -> list[tuple[int, int]]:
        return [file_stamp(file) for file in (*files, self._feature_file) if file]

    def _note_lengths(self, episodes: Sequence[Episode], settings: Settings) -> None:
        for note in agent_for(settings).notes_about(episodes):
            if note not in self._noted:
                self._noted.add(note)
                _log.warning("The demonstrations have %s", note)

    def _house(self, scan: str, features: FeatureSettings, needs_captions: bool) -> House:
        """The same object while its files are unchanged: the learner caches by identity."""
        stamp = self._stamp(*self._folder.house_files(scan))
        if scan in self._houses and self._house_stamps[scan] == stamp:
            return self._houses[scan]
        self._folder.graph(scan)  # A fault of the graph is none of the features.
        try:
            house = load_house(
                self._folder, scan, features, self._feature_file, needs_captions=needs_captions
            )
        except InputError as error:
            raise UnfitError(str(error), "features") from None
        self._house_stamps[scan] = stamp
        return house


def choose_scan(folder: DataFolder, scan: str | None, languages: Sequence[str] = ()) -> str:
    """The house that was named, or else the only one, or the only one with demonstrations."""
    if scan is not None:
        return folder.graph(scan).scan
    scans = sorted({episode.scan for episode in folder.demonstrations((), languages)}) or folder.scans()
    if len(scans) > 1:
        raise InputError(
            f"{folder.path}: holds {len(scans)} houses, so give --scan; {did_you_mean('', scans)}"
        )
    return scans[0]
