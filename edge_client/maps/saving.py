"""Puts new waypoints in a site's folder, beside the names and demonstrations that it already has."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from edge_client.maps.backdrop import read_backdrop, write_backdrop
from edge_client.maps.free_space import FreeSpace
from edge_client.maps.lanes import lanes_of
from edge_client.maps.merging import merge
from edge_client.maps.occupancy import Occupancy
from edge_client.maps.picture import draw_site
from edge_client.maps.waypoint_file import Waypoint, WaypointFile, write_records
from shared.records import Problems, read_records
from shared.storage import write_atomically
from sim_bridges.data import layout


@dataclass(frozen=True)
class Saved:
    file: str
    scan: str
    waypoints: int
    links: int
    one_way: int
    named: int
    captions: int
    notes: list[str]


def save_site(
    folder: Path,
    scan: str,
    fresh: list[Waypoint],
    numbered: set[str],
    notes: list[str],
    *,
    space: FreeSpace | None = None,
    backdrop: Occupancy | None = None,
    picture: Path | None = None,
) -> Saved:
    """`numbered` and `space` are as for `merge`."""
    file = WaypointFile.of(folder, scan)
    if not file.waypoints and (others := sorted(layout.graph_files(folder))):
        notes.append(f"{scan} is a new site beside {others[0]}; to update that, add --scan {others[0]}")
    paths = list(_demonstrated_paths(folder, scan))
    merged = merge(file.waypoints, fresh, numbered, {step for p in paths for step in pairwise(p)}, space)
    before, lanes = lanes_of(file.waypoints), lanes_of(merged.waypoints)
    notes += merged.notes
    if broken := [p for p in paths if before.issuperset(pairwise(p)) and not lanes.issuperset(pairwise(p))]:
        a, b = next(step for step in pairwise(broken[0]) if step not in lanes)
        notes.append(
            f"demonstrations that take a way that is gone, such as from {a} to {b}: {len(broken)}. "
            "`edgenavi data check` lists them"
        )
    with _created(folder):
        if picture:
            write_atomically(picture, draw_site(merged.waypoints, backdrop or read_backdrop(folder, scan)))
        if merged.removed:
            aside = _set_aside(folder / "maps" / f"{scan}.removed.jsonl", merged.removed)
            notes.append(f"waypoints that are gone, with what was added to them, are kept in {aside}")
        if backdrop:
            write_backdrop(folder, scan, backdrop)
        file.waypoints = merged.waypoints
        file.save()
    return summarize(file, scan, notes)


def summarize(file: WaypointFile, scan: str, notes: list[str]) -> Saved:
    lanes = lanes_of(file.waypoints)
    one_way = sum((b, a) not in lanes for a, b in lanes)
    named = sum(bool(waypoint.get("names")) for waypoint in file.waypoints)
    captions = sum(bool(text) for waypoint in file.waypoints for text in waypoint.get("captions") or ())
    links = (len(lanes) - one_way) // 2
    return Saved(str(file.path), scan, len(file.waypoints), links, one_way, named, captions, notes)


def _demonstrated_paths(folder: Path, scan: str) -> Iterator[list[str]]:
    """Those that can be read: `data check` reports the rest."""
    unread = Problems()
    for split in layout.split_names(folder):
        with unread:
            for record in read_records(layout.annotation_file(folder, split), unread):
                with unread:
                    if not record.has("scan") or record.field("scan").as_name() == scan:
                        yield [step.as_name() for step in record.field("path").items()]


def _set_aside(path: Path, waypoints: list[Waypoint]) -> Path:
    problems = Problems()
    before = [record.value for record in read_records(path, problems)] if path.exists() else []
    problems.raise_any()
    write_records(path, before + waypoints)
    return path


@contextmanager
def _created(folder: Path) -> Iterator[None]:
    """A folder that we create goes again if filling it fails."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        if is_new:
            shutil.rmtree(folder, ignore_errors=True)
        raise
