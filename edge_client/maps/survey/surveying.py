"""Lays waypoints along a recorded drive, unless the site has some, and captions them from its camera."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from edge_client.maps.backdrop import read_backdrop
from edge_client.maps.free_space import FreeSpace
from edge_client.maps.importing import Laying
from edge_client.maps.picture import draw_site
from edge_client.maps.places import to_waypoints
from edge_client.maps.roadmap import lay_roadmap
from edge_client.maps.saving import Saved, save_site, summarize
from edge_client.maps.survey.bag import Bag, open_bag
from edge_client.maps.survey.camera import find_camera
from edge_client.maps.survey.poses import PoseSource, find_poses, read_poses
from edge_client.maps.survey.track import swept_floor
from edge_client.maps.survey.views import REACH, Describe, add_captions, choose_frames
from edge_client.maps.waypoint_file import Waypoint, WaypointFile, choose_scan
from shared.errors import InputError
from shared.storage import write_atomically
from sim_bridges.data import layout


@dataclass(frozen=True)
class Survey:
    poses: PoseSource = field(default_factory=PoseSource)
    laying: Laying = field(default_factory=Laying)
    replace: bool = False  # lay waypoints even though the site has some
    camera: str | None = None
    floor: str | None = None
    picture: Path | None = None


def survey_bag(
    path: Path,
    folder: Path,
    scan: str | None,
    survey: Survey,
    load_model: Callable[[], Describe] | None = None,
) -> Saved:
    """The model is loaded once the bag has proved sound, and before anything is written."""
    notes: list[str] = []
    with open_bag(path) as bag:
        if scan is None:
            scan = choose_scan(folder, None) if layout.graph_files(folder) else bag.path.resolve().stem
        scan = unicodedata.normalize("NFC", scan)
        file, source = WaypointFile.of(folder, scan), find_poses(bag, survey.poses)
        lays = survey.replace or not file.waypoints
        if lays and len(_floors(file)) > 1:
            raise InputError(f"{file.path}: has several floors, and --replace would leave only this drive's")
        camera = find_camera(bag, survey.camera) if load_model or survey.camera else None
        if load_model and not camera and not lays:
            raise bag.lacks("has no camera to take captions from")
        if load_model and (files := layout.caption_files(folder).get(scan)):
            raise InputError(
                f"{files[0]}: holds this site's captions, and new ones go in {file.path}; move it away"
            )
        if lays:
            fresh, space = _lay(bag, source, survey.laying, notes)
        else:
            _on_floor(file, survey.floor)
        describe = load_model() if load_model and camera else None
        if lays:
            numbered = {waypoint["id"] for waypoint in fresh}
            save_site(folder, scan, fresh, numbered, notes, space=space, picture=survey.picture)
        elif survey.picture:
            write_atomically(survey.picture, draw_site(file.waypoints, read_backdrop(folder, scan)))
        if describe and camera:
            walls = space if lays else _known_walls(folder, scan)
            _caption(bag, camera, source, describe, WaypointFile(file.path), survey.floor, walls, notes)
        elif not lays:
            notes.append(
                f"{scan} is unchanged: --model adds captions to it, and --replace lays its waypoints anew"
            )
        else:
            notes.append(
                "there are no captions: " + ("the bag has no camera" if load_model else "no --model is named")
            )
    return summarize(WaypointFile(file.path), scan, notes)


def _lay(bag: Bag, source: PoseSource, laying: Laying, notes: list[str]) -> tuple[list[Waypoint], FreeSpace]:
    try:
        floor = swept_floor(read_poses(bag, source), laying.radius, notes)
    except InputError as error:
        raise InputError(f"{bag.path}: {str(error).removeprefix(f'{bag.path}: ')}") from None
    # The swept floor already allows for the robot's body, so a link may use nearly all its width.
    space = FreeSpace(floor, floor.resolution / 2)
    return to_waypoints(lay_roadmap(space, laying.spacing, None, notes, leeway=1.0)), space


def _known_walls(folder: Path, scan: str) -> FreeSpace | None:
    backdrop = read_backdrop(folder, scan)
    return FreeSpace(backdrop, 4 * backdrop.resolution) if backdrop else None


def _floors(file: WaypointFile) -> list[str]:
    return sorted({str(waypoint["floor"]) for waypoint in file.waypoints if "floor" in waypoint})


def _on_floor(file: WaypointFile, floor: str | None) -> list[Waypoint]:
    floors = _floors(file)
    if floors and floor not in floors and (floor or len(floors) > 1):
        raise InputError(f"{file.path}: say with --floor which one the drive was on: {', '.join(floors)}")
    return [
        waypoint for waypoint in file.waypoints if not floor or str(waypoint.get("floor", floor)) == floor
    ]


def _caption(
    bag: Bag,
    camera: str,
    source: PoseSource,
    describe: Describe,
    file: WaypointFile,
    floor: str | None,
    walls: FreeSpace | None,
    notes: list[str],
) -> None:
    times = (time for _, time, _ in bag.messages([camera]))
    frames = choose_frames(times, read_poses(bag, source), _on_floor(file, floor), walls)
    if not frames:
        notes.append(
            f"no captions were added: no frame was taken within {REACH:g} m of a waypoint, in a direction "
            "that lacks one. The bag and the site must be in the same frame"
        )
    if failed := len(frames) - add_captions(bag, camera, frames, describe, file.path):
        notes.append(
            f"frames that were damaged, or of which the model said nothing: {failed} of {len(frames)}"
        )
