"""The training data of a robot, as its data folder changes."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from edge_client.agents import agent_for
from edge_client.turn import UnfitError
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.reading import file_stamp
from shared.settings.schema import FeatureSettings, Settings
from shared.site.store import choose_site, stamps
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.source import load_house
from sim_bridges.house import House

_log = logging.getLogger(__name__)


class TrainingData:
    """A learner's source: the train split of some sites, as it is at each turn.

    Once the folder has been read, a bad demonstration is left out with a warning, and while a map cannot be
    read the last good data is used. In both cases `is_faulty` is true.
    """

    def __init__(
        self,
        folder: DataFolder,
        scans: Sequence[str],
        *,
        languages: Sequence[str] = (),
        feature_file: Path | None = None,
    ) -> None:
        self._folder, self.scans = folder, scans
        self._languages, self._feature_file = languages, feature_file
        self._features: FeatureSettings | None = None
        self._episodes: Sequence[Episode] = ()
        self._houses: dict[str, House] = {}
        self._house_stamps: dict[str, object] = {}
        self._digest, self._has_been_read = "", False
        self._digest_stamps: object = None  # of the files when they were last read without an error
        self.is_faulty = False  # as of the latest reading

    def __call__(self, settings: Settings) -> tuple[Sequence[Episode], Mapping[str, House]]:
        if settings.features != self._features:
            self._features, self._episodes, self._houses = settings.features, (), {}
        agent = agent_for(settings)
        try:
            episodes = self.episodes(required=agent.needs_demonstrations)
            houses = {scan: self._house(scan, settings.features, agent.needs_captions) for scan in self.scans}
        except (InputError, OSError) as error:
            self.is_faulty = True
            if not self._houses:
                raise
            _log.warning("%s; training on the data as it was before", error)
        else:
            if episodes != self._episodes:
                self._folder.log_once(
                    f"The demonstrations have {note}" for note in agent.notes_about(episodes)
                )
            self._episodes, self._houses = episodes, houses
        return self._episodes, self._houses

    def episodes(self, *, required: bool = True) -> list[Episode]:
        episodes = self._folder.demonstrations(self.scans, self._languages, skip_faults=self._has_been_read)
        if required and not episodes:
            raise InputError(
                f"{self._folder.annotation_file('train')}: has no episode in {', '.join(self.scans)}"
            )
        self._has_been_read, self.is_faulty = True, self._folder.has_skipped
        return episodes

    def digest(self) -> str:
        """Returns a hash of the map, captions, features and demonstrations, which a mere save keeps."""
        try:
            files = [file for scan in self.scans for file in self._folder.files(scan)]
            if (now := stamps([*files, *filter(None, [self._feature_file])])) != self._digest_stamps:
                for scan in self.scans:
                    self._folder.read_map(scan)
                maps = [file.read_bytes() for scan in self.scans for file in self._map_files(scan)]
                # A feature file may hold gigabytes, so only its stamp counts.
                features = [file_stamp(self._feature_file)] if self._feature_file else []
                content = self.episodes(required=False), maps, features
                self._digest = hashlib.sha256(msgspec.json.encode(content)).hexdigest()
                self._digest_stamps = now
        except (InputError, OSError) as error:
            self._digest_stamps, self.is_faulty = None, True
            self._folder.log_once([f"{error}; the data counts as unchanged"])
        return self._digest

    def _map_files(self, scan: str) -> list[Path]:
        return sorted(filter(None, [self._folder.map_file(scan), self._folder.caption_file(scan)]))

    def _house(self, scan: str, features: FeatureSettings, needs_captions: bool) -> House:
        """Returns the same object while its files are unchanged, since the learner caches by identity."""
        now = stamps([*self._map_files(scan), *filter(None, [self._feature_file])])
        if scan in self._houses and self._house_stamps[scan] == now:
            return self._houses[scan]
        self._folder.read_map(scan)  # A fault of the map is none of the features.
        try:
            house = load_house(
                self._folder, scan, features, self._feature_file, needs_captions=needs_captions
            )
        except InputError as error:
            raise UnfitError(str(error), "features") from None
        self._house_stamps[scan] = now
        return house


def choose_scan(folder: DataFolder, scan: str | None, languages: Sequence[str] = ()) -> str:
    """Returns the site that was named, or else the only one, or the only one with demonstrations."""
    taught = [] if scan else sorted({episode.scan for episode in folder.demonstrations((), languages)})
    return choose_site(taught or folder.scans(), scan, str(folder.path))
