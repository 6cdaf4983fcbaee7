"""Chooses for each waypoint and direction the frame that shows it best, and has it captioned."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from PIL import Image
from scipy.spatial import KDTree

from edge_client.maps.free_space import FreeSpace
from edge_client.maps.survey.bag import Bag
from edge_client.maps.survey.camera import to_picture
from edge_client.maps.survey.poses import Pose
from shared.site.edits import add_captions
from shared.site.model import Waypoint
from shared.site.store import SiteStore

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
    """Returns the view that each chosen frame shows, by the frame's time.

    Directions with a caption are left out.
    """
    tree = KDTree([waypoint.xy for waypoint in waypoints])
    best: dict[View, tuple[float, int]] = {}
    for time, pose in _with_poses(times, poses):
        metres, number = tree.query((pose.x, pose.y))
        if metres <= REACH:
            waypoint = waypoints[number]
            captions = waypoint.captions or [""] * DIRECTIONS
            heading = (math.pi / 2 - pose.yaw) / math.tau * len(captions)
            view = View(waypoint.id, round(heading) % len(captions))
            flaw = metres / REACH + 2 * abs(heading - round(heading)) + abs(time - pose.time) / _MAX_LAG
            wanted = not captions[view.direction] and flaw < best.get(view, (math.inf,))[0]
            if wanted and (space is None or space.in_sight(waypoint.xy, (pose.x, pose.y))):
                best[view] = flaw, time
    return {time: view for view, (_, time) in best.items()}


def caption_frames(
    bag: Bag, camera: str, frames: dict[int, View], describe: Describe, store: SiteStore, site: str
) -> int:
    """Returns how many captions it added. It saves them as it goes, so a stopped survey can be run again."""
    left, added = dict(frames), 0
    unsaved: dict[tuple[str, int], str] = {}
    try:
        for _, time, data in bag.messages([camera] if left else []):
            if (view := left.pop(time, None)) and (picture := to_picture(bag.decode(camera, data))):
                unsaved[view] = describe(picture)
                added += bool(unsaved[view])
                log.info(
                    "frame %d of %d, at %s: %s", len(frames) - len(left), len(frames), view[0], unsaved[view]
                )
                if len(unsaved) == _SAVE_EVERY:
                    _save(store, site, unsaved)
    finally:
        _save(store, site, unsaved)
    return added


def _with_poses(times: Iterable[int], poses: Iterator[Pose]) -> Iterator[tuple[int, Pose]]:
    before = after = next(poses)
    for time in times:
        while after.time <= time and (following := next(poses, None)):
            before, after = after, following
        pose = before if time - before.time < after.time - time else after
        if abs(time - pose.time) <= _MAX_LAG:
            yield time, pose


def _save(store: SiteStore, site: str, unsaved: dict[tuple[str, int], str]) -> None:
    if unsaved:
        store.edit(site, lambda now: add_captions(now, unsaved, DIRECTIONS))
        unsaved.clear()
