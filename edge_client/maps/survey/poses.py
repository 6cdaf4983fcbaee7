"""Reads where the robot was in the map's frame, from a chain of transforms or a topic of poses."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from edge_client.maps.survey.bag import Bag, stamp_of
from shared.site.model import MAX_METRES

_TRANSFORMS = "tf2_msgs/msg/TFMessage"
_POSES = (
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "nav_msgs/msg/Odometry",
)
_BASES = ("base_link", "base_footprint")
_COMMAND_TOPICS = ("goal", "initialpose")  # poses that were sent to the robot

Matrix = NDArray[np.float64]  # [4, 4]


class Pose(NamedTuple):
    time: int  # nanoseconds, by its header's stamp
    recorded: int  # nanoseconds, by the recorder's clock
    x: float
    y: float
    yaw: float


@dataclass(frozen=True)
class PoseSource:
    topic: str | None = None
    frame: str = "map"
    base: str | None = None


def find_poses(bag: Bag, asked: PoseSource) -> PoseSource:
    """Returns the source that was asked for, or else the first that places the robot in the frame.

    Transforms are tried before topics of poses.
    """
    if asked.topic:
        topics = [bag.topic(asked.topic, (_TRANSFORMS, *_POSES), "poses")]
    else:
        topics = [topic for topic in bag.topics_of([_TRANSFORMS]) if not topic.endswith("_static")]
        if len(topics) > 1 and "/tf" not in topics:
            raise bag.lacks("holds the transforms of several robots; choose one with --poses")
        topics = ["/tf"] if "/tf" in topics else topics
        topics += [
            topic for topic in bag.topics_of(_POSES) if not any(word in topic for word in _COMMAND_TOPICS)
        ]
    frames: set[str] = set()
    for source in (replace(asked, topic=topic) for topic in topics):
        if next(read_poses(bag, source, frames), None):
            return source
    advice = f"; choose with --frame and --base-frame among {', '.join(sorted(frames)[:30])}" * bool(frames)
    raise bag.lacks(f"has no poses of {asked.base or _BASES[0]} in the frame {asked.frame!r}{advice}")


def read_poses(bag: Bag, source: PoseSource, frames: set[str] | None = None) -> Iterator[Pose]:
    """Yields a pose each time that the robot's own transform is told. Adds the frames it meets to `frames`.

    The localizer's correction is the latest one, as it changes slowly, and AMCL stamps it ahead of time.
    """
    topic, frame = str(source.topic), source.frame.lstrip("/")
    tree = _TransformTree(set() if frames is None else frames)
    sibling = f"{topic.rpartition('/')[0]}/tf"
    tf = topic if bag.types[topic] == _TRANSFORMS else sibling if sibling in bag.types else "/tf"
    transforms = {tf, f"{tf}_static"} & set(bag.topics_of([_TRANSFORMS]))
    bases = [source.base.lstrip("/")] if source.base else _BASES
    for each, recorded, data in bag.messages({topic, *transforms}):
        message, headers = bag.decode(each, data), {}
        if each in transforms:
            for link in message.transforms:
                child, moved = link.child_frame_id.lstrip("/"), link.transform
                tree.set(link.header.frame_id, child, moved.translation, moved.rotation, each != tf)
                headers[child] = link.header
        else:
            pose = getattr(message.pose, "pose", message.pose)  # A pose with a covariance is nested.
            tree.set(message.header.frame_id or frame, f"<{topic}>", pose.position, pose.orientation, False)
            bases, headers = [f"<{topic}>"], {f"<{topic}>": message.header}
        if each == topic:
            for base in bases:
                header = headers.get(base if topic != tf else tree.moving_frame(base))
                if header and (found := tree.between(frame, base)) is not None:
                    x, y, yaw = float(found[0, 3]), float(found[1, 3]), math.atan2(found[1, 0], found[0, 0])
                    yield Pose(stamp_of(header, recorded), recorded, x, y, yaw)
                    break


class _Link(NamedTuple):
    parent: str
    translation: list[float]
    rotation: list[float]
    is_static: bool
    has_moved: bool


class _TransformTree:
    """The latest transform from each frame to its parent."""

    def __init__(self, frames: set[str]) -> None:
        self._frames = frames
        self._links: dict[str, _Link] = {}

    def set(self, parent: str, child: str, offset: Any, quaternion: Any, is_static: bool) -> None:
        parent, last = parent.lstrip("/"), self._links.pop(child, None)
        self._frames |= {frame for frame in (parent, child) if not frame.startswith("<")}
        translation = [offset.x, offset.y, offset.z]
        rotation = [quaternion.x, quaternion.y, quaternion.z, quaternion.w]
        # A localizer that is lost sends NaN.
        if math.hypot(*translation) < MAX_METRES and 0.5 < math.hypot(*rotation) < 2:
            has_moved = bool(last and (last.has_moved or last[1:3] != (translation, rotation)))
            self._links[child] = _Link(parent, translation, rotation, is_static, has_moved)

    def moving_frame(self, base: str) -> str:
        """Returns the frame nearest to the robot that moves in its parent, which is mostly the odometry's."""
        told = [each for each in self.ancestry(base)[:-1] if not self._links[each].is_static]
        return max(told, key=lambda each: self._links[each].has_moved, default="")

    def ancestry(self, frame: str) -> list[str]:
        frames = [frame]
        while frames[-1] in self._links and (parent := self._links[frames[-1]].parent) not in frames:
            frames.append(parent)
        return frames

    def between(self, outer: str, inner: str) -> Matrix | None:
        """Returns the transform from `inner`'s coordinates to `outer`'s, or None if none joins them."""
        above_outer, above_inner = self.ancestry(outer), self.ancestry(inner)
        if (common := next((frame for frame in above_inner if frame in above_outer), None)) is None:
            return None
        up, down = (self._chain(frames[: frames.index(common)]) for frames in (above_inner, above_outer))
        return np.asarray(np.linalg.solve(down, up), np.float64)

    def _chain(self, frames: list[str]) -> Matrix:
        whole, step = np.eye(4), np.eye(4)
        for link in map(self._links.__getitem__, frames):
            step[:3, :3], step[:3, 3] = Rotation.from_quat(link.rotation).as_matrix(), link.translation
            whole = step @ whole
        return whole
