"""Reads all of a data folder, and lists everything that is wrong with it at once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.records import Problems
from shared.site import layout
from shared.site.demonstrations import holds_continuous_episodes
from sim_bridges.data.folder import DataFolder
from sim_bridges.datasets.notes import (
    about_demonstration_keys,
    about_detours,
    about_files,
    about_lone_viewpoints,
    about_positions,
    about_reach,
    about_splits,
    about_waypoint_keys,
    typical_link,
)
from sim_bridges.features.conversion import open_features

AboutEpisodes = Callable[[Sequence[Episode]], Iterable[str]]


@dataclass
class Findings:
    houses: int = 0
    viewpoints: int = 0
    link_metres: float = 0.0  # a typical link's, which shows feet for what they are to one who knows the site
    splits: dict[str, dict[str, object]] = field(default_factory=dict)  # file, episodes, paths, houses
    problems: Problems = field(default_factory=Problems)  # what stops a command
    notes: list[str] = field(default_factory=list)  # what may surprise


def check_folder(
    folder: DataFolder, features: str | None, about_episodes: AboutEpisodes = lambda episodes: ()
) -> Findings:
    """Checks a folder with its `features`: "captions", "none", a file, or else any captions that it has."""
    findings, graphs = Findings(), {}
    for scan in folder.scans():
        with findings.problems:
            graphs[scan] = folder.graph(scan)
    findings.houses = len(graphs)
    findings.viewpoints = sum(len(graph.viewpoints) for graph in graphs.values())
    findings.link_metres = median([typical_link(graph) for graph in graphs.values()] or [0.0])
    episodes = _read_splits(folder, findings, about_episodes)
    used = {episode.scan for split in episodes.values() for episode in split} or set(graphs)
    _check_features(folder, [graphs[scan] for scan in sorted(used)], features, findings)
    findings.notes += [*about_splits(episodes), *about_lone_viewpoints(graphs.values()), *about_files(folder)]
    for scan, graph in graphs.items():
        file = folder.map_file(scan)
        findings.notes += [f"{file}: {note}" for note in (*about_positions(graph), *about_reach(graph))]
        if not folder.is_matterport(scan):
            findings.notes += about_waypoint_keys(file)
    # A broken graph is met again with each split that uses it.
    findings.problems = Problems(dict.fromkeys(findings.problems))
    return findings


def _read_splits(
    folder: DataFolder, findings: Findings, about_episodes: AboutEpisodes
) -> dict[str, list[Episode]]:
    episodes = {}
    if not folder.splits() and all(map(folder.is_matterport, folder.scans())):
        findings.problems.append(f"{folder.path}: has no annotations, such as R2R_train.json or train.jsonl")
    for split in folder.splits():
        with findings.problems:
            file = folder.annotation_file(split)
            findings.notes += [
                f"{other}: not used, as {split} is read from {file.name}"
                for other in layout.passed_over(folder.path, split)
            ]
            if holds_continuous_episodes(file):
                findings.notes.append(f"{file}: R2R-CE episodes, for `run --sim habitat`; not checked here")
                continue
            sound = episodes[split] = folder.sound_episodes(split, findings.problems)
            findings.notes += about_demonstration_keys(file) if sound and file.exists() else ()
            findings.notes += about_detours(folder, split)
            findings.notes += [f"{split}: {note}" for note in about_episodes(sound)]
            findings.splits[split] = {
                "file": str(file.relative_to(folder.path)),
                "episodes": len(sound),
                "paths": len({episode.path_id for episode in sound}),
                "houses": len({episode.scan for episode in sound}),
            }
    return episodes


def _check_features(
    folder: DataFolder, graphs: list[Graph], features: str | None, findings: Findings
) -> None:
    if features is None:  # a site's captions are optional
        graphs = [g for g in graphs if folder.is_matterport(g.scan) or folder.has_captions(g.scan)]
    if features is None and graphs and not any(folder.has_captions(graph.scan) for graph in graphs):
        findings.notes.append("there are no captions, so training needs --features FILE or --features none")
    elif features in (None, "captions"):
        for graph in graphs:
            with findings.problems:
                folder.captioned(graph.scan)
                file = folder.caption_file(graph.scan)
                unknown = (folder.read_captions(file) if file else {}).keys() - {
                    *graph.index,
                    *graph.excluded,
                }
                findings.notes += [
                    f"the captions of {viewpoint} are not used: it is not in the graph of {graph.scan}"
                    for viewpoint in sorted(unknown)
                ]
    elif features != "none":
        with findings.problems:
            store = open_features(Path(str(features)))
            for graph in graphs:
                with findings.problems:
                    store.views(graph.scan, graph.viewpoints)
