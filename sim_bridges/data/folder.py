"""A data folder, read on demand. Whatever was read is kept until its file changes."""

import threading
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from shared.errors import InputError, did_you_mean
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.walks import fill_gaps, walk_faults
from shared.reading import file_stamp
from shared.records import Problems
from sim_bridges.data import layout
from sim_bridges.data.annotations import Annotation, read_annotations
from sim_bridges.data.captions import holds_captions, read_captions
from sim_bridges.data.graphs import read_graph

T = TypeVar("T")

_FILL_ADVICE = "; if the path leaves out waypoints, --fill-paths fills in the shortest way"


class DataFolder:
    """Threads may share one. With `fill_paths`, an episode's path may leave out waypoints on the way."""

    def __init__(self, path: Path | str, *, fill_paths: bool = False) -> None:
        self.path, self.fill_paths = Path(path), fill_paths
        if not self.path.is_dir():
            raise InputError(f"{path}: not a folder; `edgenavi data fetch DIR` downloads R2R into one")
        self._graph_files: dict[str, list[Path]] = {}
        self._cache: dict[Hashable, tuple[object, Any]] = {}
        self._lock = threading.RLock()

    def splits(self) -> list[str]:
        return layout.split_names(self.path)

    def scans(self) -> list[str]:
        """The houses that have a graph. There is at least one."""
        self._graph_files = layout.graph_files(self.path)
        if not self._graph_files:
            raise InputError(
                f"{self.path}: has no graphs; expected connectivity/<scan>_connectivity.json "
                "or waypoints/<scan>.jsonl, which `edgenavi site import` makes from a map"
            )
        return sorted(self._graph_files)

    def annotation_file(self, split: str) -> Path:
        return layout.annotation_file(self.path, split)

    def graph_file(self, scan: str) -> Path:
        if scan not in self._graph_files and scan not in self.scans():
            raise InputError(f"{self.path}: has no graph of {scan!r}; {did_you_mean(scan, self.scans())}")
        return layout.only(self._graph_files[scan], f"the graph of {scan}")

    def graph(self, scan: str) -> Graph:
        scan = unicodedata.normalize("NFC", scan)
        file = self.graph_file(scan)
        return self._cached(("graph", scan), file_stamp(file), lambda: read_graph(file, scan))

    def is_matterport(self, scan: str) -> bool:
        """Whether the house is a published one, which comes with captions and annotations for all of it."""
        return "_connectivity." in self.graph_file(scan).name

    def has_captions(self, scan: str) -> bool:
        return bool(self._caption_files(scan))

    def captions(self, scan: str) -> Mapping[str, list[str]]:
        """By viewpoint; a waypoint may have none. They are read anew each time: callers keep a `House`."""
        graph = self.graph(scan)
        files = self._caption_files(graph.scan)
        if not files:
            raise InputError(
                f"{self.path}: has no captions of {scan}; add captions/{scan}.json, "
                "or use --features FILE or --features none"
            )
        file = layout.only(files, f"the captions of {scan}")
        captions = read_captions(file)
        missing = [viewpoint for viewpoint in graph.viewpoints if not captions.get(viewpoint)]
        if self.is_matterport(graph.scan) or len(missing) == len(graph.viewpoints):
            Problems(f"{file}: viewpoint {each}: has no list of captions" for each in missing).raise_any()
        return {viewpoint: [] for viewpoint in missing} | captions

    def house_files(self, scan: str) -> list[Path]:
        """Those that hold its graph, names and captions."""
        return sorted({self.graph_file(scan), *self._caption_files(scan)})

    def _caption_files(self, scan: str) -> list[Path]:
        file = self.graph_file(scan)
        # Matterport's graphs never hold captions, and they are slow to read.
        inline = not self.is_matterport(scan) and self._cached(
            ("holds captions", scan), file_stamp(file), lambda: holds_captions(file)
        )
        return layout.caption_files(self.path).get(scan, []) + [file] * inline

    def demonstrations(self, scans: Iterable[str] = (), languages: Iterable[str] = ()) -> list[Episode]:
        """The train split, which a site need not have."""
        return self.episodes("train", scans, languages) if "train" in self.splits() else []

    def episodes(
        self, split: str, scans: Iterable[str] | None = None, languages: Iterable[str] | None = None
    ) -> list[Episode]:
        """In the file's order, checked against their graphs. No scans or no languages means all of them."""
        problems = Problems()
        episodes = self.sound_episodes(split, problems, scans or (), languages or ())
        problems.raise_any()
        return episodes

    def sound_episodes(
        self, split: str, problems: Problems, scans: Iterable[str] = (), languages: Iterable[str] = ()
    ) -> list[Episode]:
        """Like `episodes`, but what is wrong with the others is added to `problems`."""
        file = self.annotation_file(split)
        known = self.scans()
        only_scan = known[0] if len(known) == 1 else None
        stamp = file_stamp(file), only_scan
        annotations, unread = self._cached(
            ("annotations", file), stamp, lambda: read_annotations(file, only_scan)
        )
        problems.extend(unread)
        if languages := list(languages):
            annotations = _in_languages(annotations, languages, file)
        if wanted := {self.graph(scan).scan for scan in scans}:
            annotations = [annotation for annotation in annotations if annotation.episode.scan in wanted]
        return self._walkable(annotations, file, problems)

    def _walkable(self, annotations: list[Annotation], file: Path, problems: Problems) -> list[Episode]:
        graphs: dict[str, Graph | None] = {}
        paths: dict[tuple[object, ...], tuple[str, ...]] = {}  # a record's instructions share one
        episodes = []
        for episode, place in annotations:
            if episode.scan not in graphs:
                graphs[episode.scan] = None
                with problems:
                    if episode.scan not in self._graph_files:
                        advice = did_you_mean(episode.scan, self._graph_files)
                        raise InputError(f"{file}: {place}, scan: {episode.scan!r} has no graph; {advice}")
                    graphs[episode.scan] = self.graph(episode.scan)
            if (graph := graphs[episode.scan]) is None:
                continue
            if (record := (place, episode.scan, episode.path)) not in paths:
                path = fill_gaps(graph, episode.path) if self.fill_paths else episode.path
                faults = walk_faults(graph, path, "" if self.fill_paths else _FILL_ADVICE)
                problems.extend(f"{file}: {place}, path: {fault}" for fault in faults)
                paths[record] = () if faults else path
            if path := paths[record]:
                episodes.append(episode if path == episode.path else replace(episode, path=path))
        return episodes

    def _cached(self, key: Hashable, stamp: object, read: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._cache or self._cache[key][0] != stamp:
                self._cache[key] = stamp, read()
            return cast(T, self._cache[key][1])


def _in_languages(annotations: list[Annotation], languages: list[str], file: Path) -> list[Annotation]:
    """`en` takes in en-US and en-IN. An instruction without a tag counts as English, as R2R's are."""
    tags = {annotation.episode.language for annotation in annotations}
    kept = set()
    for language in languages:
        matching = {tag for tag in tags if _subtags(tag or "en").startswith(_subtags(language))}
        if annotations and not matching:
            present = ", ".join(sorted(tag or "en" for tag in tags))
            raise InputError(f"{file}: has no instruction in {language!r}, only in {present}")
        kept |= matching
    return [annotation for annotation in annotations if annotation.episode.language in kept]


def _subtags(tag: str) -> str:
    return tag.lower().replace("_", "-") + "-"
