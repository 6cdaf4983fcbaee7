"""Reads all of a data folder, and lists everything that is wrong with it at once.

What is allowed but likely to be a mistake gets a note, which names the likely cause.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.records import Problems, Record, is_slip_for, read_records
from shared.site import layout
from shared.site.demonstrations import holds_continuous_episodes
from sim_bridges.data.folder import DataFolder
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
    findings.link_metres = median([_typical_link(graph) for graph in graphs.values()] or [0.0])
    episodes = _read_splits(folder, findings, about_episodes)
    used = {episode.scan for split in episodes.values() for episode in split} or set(graphs)
    _check_features(folder, [graphs[scan] for scan in sorted(used)], features, findings)
    findings.notes += [
        *_about_splits(episodes),
        *_about_lone_viewpoints(graphs.values()),
        *_about_files(folder),
    ]
    for scan, graph in graphs.items():
        file = folder.map_file(scan)
        findings.notes += [f"{file}: {note}" for note in (*_about_positions(graph), *_about_reach(graph))]
        if not folder.is_matterport(scan):
            findings.notes += _about_keys(file, _of_waypoint)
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
            findings.notes += _about_keys(file, _of_demonstration) if sound and file.exists() else ()
            findings.notes += _about_detours(folder, split)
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
                captioned = folder.read_captions(file) if file else {}
                findings.notes += [
                    f"the captions of {viewpoint} are not used: it is not in the graph of {graph.scan}"
                    for viewpoint in sorted(captioned.keys() - {*graph.index, *graph.excluded})
                ]
    elif features != "none":
        with findings.problems:
            store = open_features(Path(str(features)))
            for graph in graphs:
                with findings.problems:
                    store.views(graph.scan, graph.viewpoints)


_TABLE = re.compile(
    r"\.(csv|tsv|txt|xlsx?|ods|ya?ml|toml|xml|geojson|parquet|pkl|json5|jsonc|jl|zip)(\.gz)?$", re.I
)
_SPLIT = re.compile(
    r"([^_]+_)?(train(ing)?|val(id(ation)?)?([-_ ]?(un)?seen)?|test(ing)?|demo(nstration)?s)", re.I
)


def _about_files(folder: DataFolder) -> Iterator[str]:
    """Yields a note on each file that seems meant to be read, and is not."""
    annotations = layout.listed_files(folder.path)
    for path in layout.files_in(folder.path, layout.ANNOTATION_FOLDERS):
        if path not in annotations and _SPLIT.fullmatch(path.name.partition(".")[0]):
            if _TABLE.search(path.name):
                yield f"{path}: not used, as annotations are read only from .json and .jsonl files"
            elif layout.JSON_FILE.fullmatch(path.name):
                yield f"{path}: used only if --split names it; did you mean train, val_seen or val_unseen?"
    for path in layout.files_in(folder.path, layout.GRAPH_FOLDERS + layout.CAPTION_FOLDERS):
        if _TABLE.search(path.name) and not path.name.lower().startswith((".", "scans.", "readme.")):
            yield f"{path}: not used, as graphs and captions are read only from .json and .jsonl files"
    scans = folder.scans()
    if not all(map(folder.is_matterport, scans)):  # published captions may cover more houses than are used
        for scan, files in layout.caption_files(folder.path).items():
            if scan not in scans:
                yield f"{files[0]}: not used, as there is no graph of {scan}"


# For each key that may be left out, what else people call it.
_OF_WAYPOINTS = {
    "names": "name|labels?|alias(es)?|titles?|(place|room)_?names?",
    "captions": "caption|descriptions?|views|observations?",
    "links": "neighbou?rs?|edges?|connections?|connected(_?to)?|adjacent|lanes?",
    "one_way": "one.?way.*|directed.*|unidirectional",
}
_OF_DEMONSTRATIONS = {
    "heading": ".*(heading|yaw|theta|bearing|orientation).*|(start_)?(angle|direction|facing|rotation)",
    "stops": "stop|halts?|stopovers?|stop_?at",
    "language": "lang|locale",
}
_ADVICE = {"heading": ", in radians clockwise from +y, which is pi/2 - yaw for a ROS yaw"}
_METRES = {"m", "meter", "meters", "metre", "metres"}

Remarks = Callable[[Record], Iterator[tuple[str, str]]]  # each a key, and what is amiss with it


def _about_keys(file: Path, remarks: Remarks) -> Iterator[str]:
    """Yields the first remark on each key of the file's records."""
    seen = set()
    for record in read_records(file, Problems()):
        for key, remark in remarks(record) if isinstance(record.value, dict) else ():
            if key not in seen:
                seen.add(key)
                yield str(record.error(remark))


def _of_waypoint(record: Record) -> Iterator[tuple[str, str]]:
    yield from _misnamed(record, _OF_WAYPOINTS)
    if record.has("z") and len(record.field("position").as_list()) == 2:
        yield "z", "the key 'z' is ignored; give it as the third number of 'position'"
    for key in ("unit", "units"):
        if record.has(key) and str(record.value[key]).lower() not in _METRES:
            yield key, f"the key {key!r} is ignored; give 'position' in metres"


def _of_demonstration(record: Record) -> Iterator[tuple[str, str]]:
    yield from _misnamed(record, _OF_DEMONSTRATIONS)
    with Problems():  # a record that cannot be read is a problem already
        # Without a path id, such a heading is refused.
        if record.has("path_id") and abs(heading := record.field("heading").as_number()) > math.tau + 0.1:
            yield "heading", f"a heading of {heading:g} is more than a full turn; give radians, not degrees"
    if record.has("via") and not _via_is_on_path(record):
        yield "via", "the key 'via' is ignored, as it is not one waypoint of the path; 'stops' takes several"


def _via_is_on_path(record: Record) -> bool:
    with Problems():
        return record.field("via").as_name() in (step.as_name() for step in record.field("path").items())
    return False


def _misnamed(record: Record, aliases: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for meant, pattern in aliases.items():
        for key in () if record.has(meant) else record.value:
            if (
                key != meant
                and _stands_for(key[:50], meant, pattern)
                and record.value[key] not in (None, "", [])
            ):
                yield key, f"the key {key[:50]!r} is ignored; did you mean {meant!r}{_ADVICE.get(meant, '')}?"


@lru_cache(maxsize=1024)
def _stands_for(key: str, meant: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, key.strip(), re.IGNORECASE)) or is_slip_for(key, meant)


# A typical link of a real site is from 0.3 m, for a small robot indoors, to tens of metres on a campus.
_SHORTEST, _LONGEST = 0.05, 75.0
_LONGEST_IN_PIXELS = 25.0
_STOREY_IN_FEET = 8.5, 20.0
_STEEP = 0.7  # metres of rise along one link
_LIFT_RUN = 0.25  # metres across: a link of less goes straight up


def _typical_link(graph: Graph) -> float:
    """Returns the median metres of a link across the floor, without lifts, or 0 if there is none."""
    run = np.hypot(*_offsets(graph)[:, :2].T)
    return float(np.median(run[run > 0])) if run.any() else 0.0


def _about_positions(graph: Graph) -> Iterator[str]:
    if len(graph.viewpoints) > 1 and (note := _one_position(graph) or _units(graph) or _heights(graph)):
        yield note


def _offsets(graph: Graph) -> np.ndarray:
    """Returns the offset from start to end of each lane, as [lanes, 3]."""
    lanes = graph.lengths.tocoo()
    return np.asarray(graph.positions[lanes.col] - graph.positions[lanes.row])


def _one_position(graph: Graph) -> str:
    places = Counter(zip(map(tuple, graph.positions.tolist()), graph.floors, strict=True))
    [(((x, y, _), _), count)] = places.most_common(1)
    if 2 * count <= len(graph.viewpoints):
        return ""
    return (
        f"{count:,} of {len(graph.viewpoints):,} waypoints have the same position, ({x:g}, {y:g}), so a walk "
        "among them is always a success; was `position` left at a default?"
    )


def _units(graph: Graph) -> str:
    link, flat = _typical_link(graph), graph.positions[:, :2]
    rises = np.diff(np.unique(graph.positions[:, 2]))
    # People type round numbers. Whole numbers with no common step come from a picture.
    is_counted = (flat >= 0).all() and not (flat % 1).any() and np.gcd.reduce(flat.astype(int), None) == 1
    if 0 < link < _SHORTEST:
        unit = "degrees of latitude and longitude, or kilometres"
    elif link >= 1000:
        unit = "millimetres or centimetres"
    elif link >= _LONGEST:
        unit = "centimetres, millimetres, inches or pixels"
    elif link >= _LONGEST_IN_PIXELS and is_counted:
        unit = "pixels or centimetres"
    elif len(rises) and ((rises > _STOREY_IN_FEET[0]) & (rises < _STOREY_IN_FEET[1])).all():
        return f"its storeys are {rises.min():g} m apart; are the positions in feet? Give metres"
    else:
        return ""
    return f"a typical link is {link:.4g} m long; are the positions in {unit}? Give metres"


def _heights(graph: Graph) -> str:
    offsets, heights = _offsets(graph), graph.positions[:, 2]
    run, rise = np.hypot(offsets[:, 0], offsets[:, 1]), abs(offsets[:, 2])
    if not np.ptp(graph.positions[:, 1]) and len(np.unique(heights)) > 2 and np.mean(rise > run) >= 0.5:
        return "y is the same everywhere and most links climb; is y up? Give [x, y, z] with z up"
    climbs = rise[run > _LIFT_RUN] > _STEEP
    levels = np.unique(heights)
    are_angles = any(
        np.allclose(levels / turn, np.round(levels / turn), atol=0.005) for turn in (45, math.pi / 2)
    )
    if not climbs.any() or not (are_angles or (len(levels) > 2 and climbs.mean() > 0.5)):
        return ""
    return (
        f"{climbs.mean():.0%} of its links climb, with z from {heights.min():g} to {heights.max():g} m; "
        "is the third number of `position` a yaw? It is the height, so give [x, y]"
    )


def _about_lone_viewpoints(graphs: Iterable[Graph]) -> Iterator[str]:
    alone = [
        f"{graph.viewpoints[number]} in {graph.scan}"
        for graph in graphs
        for number in np.flatnonzero(_is_alone(graph))
    ]
    if alone:
        yield f"viewpoints without a link: {len(alone)}, such as {alone[0]}"


def _about_reach(graph: Graph) -> Iterator[str]:
    """Yields notes on the waypoints that are cut off from the largest strongly connected part."""
    _, parts = connected_components(graph.lengths, connection="strong")
    alone = _is_alone(graph)
    main = int((np.bincount(parts)[parts] * ~alone).argmax())
    entered, left = np.isfinite(graph.distances_from(main)), np.isfinite(graph.distances_to(main))
    home = graph.viewpoints[main]
    for cut_off, fault, cause in (
        (~entered & ~left & ~alone, f"cannot be reached from {home}, nor lead there", "a link missing"),
        (~entered & left, f"cannot be reached from {home}", "a one-way lane the wrong way round"),
        (entered & ~left, f"cannot be left for {home}", "the lane back missing"),
    ):
        if cut_off.any():
            example = graph.viewpoints[cut_off.argmax()]
            yield f"waypoints that {fault}: {cut_off.sum():,}, such as {example}; is {cause}?"


def _is_alone(graph: Graph) -> NDArray[np.bool_]:
    alone: NDArray[np.bool_] = np.diff(graph.lengths.indptr) == 0
    alone[graph.lengths.indices] = False
    return alone


def _about_detours(folder: DataFolder, split: str) -> Iterator[str]:
    """Yields a note on each demonstration whose lanes an edit has closed or removed."""
    demonstrations = folder.read_split(split, Problems())
    for scan in sorted({each.taught.scan for each in demonstrations} & {*folder.scans()}):
        with Problems():  # a map that cannot be read is a problem already
            own = [] if folder.is_matterport(scan) else [d for d in demonstrations if d.taught.scan == scan]
            yield from (note for note, is_explained in folder.misfits(scan, own) if is_explained)


def _about_splits(episodes: Mapping[str, list[Episode]]) -> Iterator[str]:
    trained = {(episode.scan, episode.path, episode.instruction) for episode in episodes.get("train", [])}
    trained_scans = {scan for scan, _, _ in trained}
    for name, split in episodes.items():
        if not split:
            yield f"{name}: has no usable episodes"
        elif all(len(episode.path) == 1 for episode in split):
            yield f"{name}: has no goals, so it can be run and not scored"
        if name in ("val_seen", "val_unseen"):
            if repeats := sum((e.scan, e.path, e.instruction) in trained for e in split):
                yield f"{name}: episodes that are in train too, which flatters its scores: {repeats}"
            if name == "val_unseen" and (seen := trained_scans & {episode.scan for episode in split}):
                yield f"{name}: houses that are in train too: {', '.join(sorted(seen))}"
