"""A data folder for training and scoring: the store of sites, which also reads Matterport3D's houses."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from shared.errors import InputError, did_you_mean
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph, fill_gaps, walk_faults
from shared.records import Problems, Record
from shared.site import layout
from shared.site.demonstrations import Demonstration
from shared.site.model import Site
from shared.site.store import SiteStore
from sim_bridges.data.connectivity import parse_connectivity

_FILL_ADVICE = "; if the path leaves out waypoints, --fill-paths fills in the shortest way"


class DataFolder(SiteStore):
    """A folder of sites or houses. With `fill_paths`, an episode's path may leave out waypoints on the way.

    A site's map changes under its demonstrations, so one that does not fit takes a detour or is set aside. A
    published house's map does not change, so there the same is an error.
    """

    def __init__(self, path: Path | str, *, fill_paths: bool = False, may_be_new: bool = False) -> None:
        if not may_be_new and not Path(path).is_dir():
            raise InputError(f"{path}: not a folder; `edgenavi data fetch DIR` downloads R2R into one")
        super().__init__(path)
        self.fill_paths = fill_paths
        self.has_skipped = False  # whether the latest reading of episodes left out a faulty record

    def scans(self) -> list[str]:
        """Returns the houses that have a graph. There is at least one."""
        if not (names := self.names()):
            raise InputError(
                f"{self.path}: has no graphs; expected connectivity/<scan>_connectivity.json "
                "or waypoints/<scan>.jsonl, which `edgenavi site import` makes from a map"
            )
        return names

    def annotation_file(self, split: str) -> Path:
        return layout.annotation_file(self.path, split)

    def graph(self, scan: str) -> Graph:
        return self.read_map(scan).graph

    def is_matterport(self, scan: str) -> bool:
        """Whether the house is a published one, which comes with captions and annotations for all of it."""
        return "_connectivity." in self.map_file(scan).name

    def has_captions(self, scan: str) -> bool:
        return bool(self.caption_file(scan)) or any(self.read_map(scan).captions)

    def captioned(self, scan: str) -> Site:
        """Returns the site with its captions, which it must have: a published house at every viewpoint."""
        site = self.read_captioned(scan)
        if not self.has_captions(site.name):
            raise InputError(
                f"{self.path}: has no captions of {scan}; add captions/{scan}.json, "
                "or use --features FILE or --features none"
            )
        missing = [name for name, waypoint in site.waypoints.items() if not waypoint.captions]
        if self.is_matterport(site.name) or len(missing) == len(site.waypoints):
            file = self.caption_file(site.name)
            Problems(f"{file}: viewpoint {each}: has no list of captions" for each in missing).raise_any()
        return site

    def demonstrations(
        self, scans: Iterable[str] = (), languages: Iterable[str] = (), *, skip_faults: bool = False
    ) -> list[Episode]:
        """Returns the episodes of the train split, which a site need not have."""
        if "train" not in self.splits():
            self.has_skipped = False
            return []
        return self.episodes("train", scans, languages, skip_faults=skip_faults)

    def episodes(
        self,
        split: str,
        scans: Iterable[str] | None = None,
        languages: Iterable[str] | None = None,
        *,
        skip_faults: bool = False,
    ) -> list[Episode]:
        """Returns a split's episodes in the file's order. No scans or no languages means all of them.

        A record that cannot be used is an error, or with `skip_faults` a warning.
        A site's half-written last line is only a warning, since a logger may be writing it.
        """
        problems, misfits = Problems(), Problems()
        episodes = self.sound_episodes(split, problems, scans or (), languages or (), misfits)
        is_own = len(problems) == 1 and episodes and not self.is_matterport(episodes[0].scan)
        is_faulty = len(problems) > 0 and not (is_own and self.is_being_written(split))
        if is_faulty and not skip_faults:
            problems.raise_any()
        self.has_skipped = is_faulty
        self.log_once([*problems, *misfits])
        return episodes

    def sound_episodes(
        self,
        split: str,
        problems: Problems,
        scans: Iterable[str] = (),
        languages: Iterable[str] = (),
        misfits: Problems | None = None,
    ) -> list[Episode]:
        """Returns the usable episodes, and adds what is wrong with the others to `problems`.

        A note on each path that does not fit its site's map, when no edit explains that, goes to `misfits`,
        or else to `problems` too.
        """
        file, known = self.annotation_file(split), self.scans()
        demonstrations = self.read_split(split, problems)
        if languages := list(languages):
            demonstrations = _in_languages(demonstrations, languages, file)
        wanted = {self.read_map(scan).name for scan in scans}
        by_scan: dict[str, dict[int, Demonstration]] = defaultdict(dict)
        for number, each in enumerate(demonstrations):
            if not wanted or each.taught.scan in wanted:
                by_scan[each.taught.scan][number] = each
        episodes: dict[int, Episode | None] = {}
        for scan, own in by_scan.items():
            with problems:
                if scan not in known and (record := next(iter(own.values())).record):
                    advice = did_you_mean(scan, known)
                    raise InputError(f"{record.file}: {record.place}, scan: {scan!r} has no graph; {advice}")
                fitted = self._fit(
                    scan, list(own.values()), problems, problems if misfits is None else misfits
                )
                episodes.update(zip(own, fitted, strict=True))
        return [episode for _, episode in sorted(episodes.items()) if episode]

    def _fit(
        self, scan: str, demonstrations: list[Demonstration], problems: Problems, misfits: Problems
    ) -> list[Episode | None]:
        site, advice = self.read_map(scan), "" if self.fill_paths else _FILL_ADVICE
        if self.fill_paths:
            lost = site.closed | self.removed_lanes(scan)
            demonstrations = [
                each if lost & each.steps else _filled(site.graph, each) for each in demonstrations
            ]
        if not self.is_matterport(scan):
            misfits.extend(
                note for note, is_explained in self.misfits(scan, demonstrations, advice) if not is_explained
            )
            return [each.on_map(site.graph) for each in demonstrations]
        faults = {
            path: walk_faults(site.graph, path, advice) for path in {d.taught.path for d in demonstrations}
        }
        problems.extend(
            dict.fromkeys(
                f"{each.record.file}: {each.record.place}, path: {fault}"
                for each in demonstrations
                for fault in faults[each.taught.path]
                if each.record
            )
        )
        return [None if faults[each.taught.path] else each.taught for each in demonstrations]

    def _parse_map(self, name: str, records: list[Record]) -> Site:
        if any(record.has("image_id") for record in records):
            return parse_connectivity(name, records)
        return super()._parse_map(name, records)


def _filled(graph: Graph, demonstration: Demonstration) -> Demonstration:
    return replace(
        demonstration, taught=replace(demonstration.taught, path=fill_gaps(graph, demonstration.taught.path))
    )


def _in_languages(
    demonstrations: list[Demonstration], languages: list[str], file: Path
) -> list[Demonstration]:
    """Returns those in these languages. `en` takes in en-US, en-IN and, as in R2R, those without a tag."""
    tags = {each.taught.language for each in demonstrations}
    kept = set()
    for language in languages:
        matching = {tag for tag in tags if _subtags(tag or "en").startswith(_subtags(language))}
        if demonstrations and not matching:
            present = ", ".join(sorted(tag or "en" for tag in tags))
            raise InputError(f"{file}: has no instruction in {language!r}, only in {present}")
        kept |= matching
    return [each for each in demonstrations if each.taught.language in kept]


def _subtags(tag: str) -> str:
    return tag.lower().replace("_", "-") + "-"
