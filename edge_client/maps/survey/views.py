"""Chooses for each waypoint and direction the frame that shows it best, and has it captioned."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from scipy.spatial import KDTree

from edge_client.maps.free_space import FreeSpace
from edge_client.maps.survey.bag import Bag
from edge_client.maps.survey.camera import to_picture
from edge_client.maps.survey.poses import Pose
from edge_client.maps.waypoint_file import Waypoint, WaypointFile

DIRECTIONS = 8
REACH = 1.0  # metres from a waypoint within which a frame counts as taken there
_MAX_LAG = 0.5e9  # nanoseconds between a frame and its pose
_SAVE_EVERY = 20  # captions

Describe = Callable[[Image.Image], str]

log = logging.getLogger(__name__)


class View(NamedTuple):
    waypoint: str
    direction: int  # clockwise from +y


def choose_frames(
    times: Iterable[int], poses: Iterator[Pose], waypoints: list[Waypoint], space: FreeSpace | None
) -> dict[int, View]:
    """By the frame's time. Directions that have a caption are left out."""
    tree = KDTree([waypoint["position"][:2] for waypoint in waypoints])
    best: dict[View, tuple[float, int]] = {}
    for time, pose in _with_poses(times, poses):
        metres, number = tree.query((pose.x, pose.y))
        if metres <= REACH:
            waypoint = waypoints[number]
            captions = _captions(waypoint)
            heading = (math.pi / 2 - pose.yaw) / math.tau * len(captions)
            view = View(waypoint["id"], round(heading) % len(captions))
            flaw = metres / REACH + 2 * abs(heading - round(heading)) + abs(time - pose.time) / _MAX_LAG
            wanted = not captions[view.direction] and flaw < best.get(view, (math.inf,))[0]
            if wanted and (space is None or space.in_sight(waypoint["position"][:2], (pose.x, pose.y))):
                best[view] = flaw, time
    return {time: view for view, (_, time) in best.items()}


def add_captions(bag: Bag, camera: str, frames: dict[int, View], describe: Describe, path: Path) -> int:
    """How many it added. They are saved as it goes, so a run that was stopped can be run again."""
    left, added = dict(frames), 0
    unsaved: dict[View, str] = {}
    try:
        for _, time, data in bag.messages([camera] if left else []):
            if (view := left.pop(time, None)) and (picture := to_picture(bag.decode(camera, data))):
                unsaved[view] = describe(picture)
                added += bool(unsaved[view])
                log.info(
                    "frame %d of %d, at %s: %s", len(frames) - len(left), len(frames), view[0], unsaved[view]
                )
                if len(unsaved) == _SAVE_EVERY:
                    _save(path, unsaved)
    finally:
        _save(path, unsaved)
    return added


def _with_poses(times: Iterable[int], poses: Iterator[Pose]) -> Iterator[tuple[int, Pose]]:
    before = after = next(poses)
    for time in times:
        while after.time <= time and (following := next(poses, None)):
            before, after = after, following
        pose = before if time - before.time < after.time - time else after
        if abs(time - pose.time) <= _MAX_LAG:
            yield time, pose


def _captions(waypoint: Waypoint) -> list[str]:
    return list(waypoint.get("captions") or [""] * DIRECTIONS)


def _save(path: Path, unsaved: dict[View, str]) -> None:
    """Into the file as it is now: people name places while the model works."""
    if unsaved:
        file = WaypointFile(path)
        by_id = {waypoint["id"]: waypoint for waypoint in file.waypoints}
        for (name, direction), text in unsaved.items():
            if (
                text
                and name in by_id
                and (captions := _captions(by_id[name]))[direction : direction + 1] == [""]
            ):
                captions[direction] = text
                by_id[name]["captions"] = captions
        file.save()
        unsaved.clear()
