"""Reads a ROS 2 bag in SQLite or MCAP without ROS, finds its forward camera, and decodes the frames."""

import io
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore

from shared.errors import InputError


class Bag:
    def __init__(self, path: Path, reader: Reader) -> None:
        self.path, self._reader = path, reader
        # The few types that we read are the same in every release, and older bags do not define theirs.
        self._types = get_typestore(Stores.ROS2_HUMBLE)
        self.types = {each.topic: each.msgtype for each in reader.connections if each.msgcount}
        self.counts: Counter[str] = Counter()
        for connection in reader.connections:
            self.counts[connection.topic] += connection.msgcount

    def topics_of(self, types: Collection[str]) -> list[str]:
        """Returns the topics that have messages of these types, the busiest first."""
        return [topic for topic, _ in self.counts.most_common() if self.types.get(topic) in types]

    def topic(self, name: str, types: Collection[str], content: str) -> str:
        """Returns the topic that a user named, with or without its leading slash."""
        for topic in self.topics_of(types):
            if topic.lstrip("/") == name.lstrip("/"):
                return topic
        raise self.lacks(f"has no {content} on {name}")

    def lacks(self, cause: str) -> InputError:
        """Returns an error that gives the cause and lists the bag's topics."""
        present = ", ".join(
            f"{topic} ({kind.rpartition('/')[2]})" for topic, kind in sorted(self.types.items())
        )
        return InputError(f"{self.path}: {cause}. Its topics: {present or 'none'}")

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Yields each message's topic, recording time in nanoseconds and data for `decode`, by time."""
        connections = [each for each in self._reader.connections if each.topic in topics]
        with _reading(self.path):
            for connection, time, data in self._reader.messages(connections) if connections else ():
                yield connection.topic, time, data

    def decode(self, topic: str, data: bytes) -> Any:
        with _reading(self.path):
            return self._types.deserialize_cdr(data, self.types[topic])


def stamp_of(header: Any, recorded: int) -> int:
    """Returns when a message's data held, in nanoseconds. Without a stamp, that is when it was recorded."""
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec) or recorded


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Opens the bag at `path`, which is its folder or one of its files."""
    path = path.parent if path.name == "metadata.yaml" else path
    if not (path / "metadata.yaml").is_file() and not (path.is_file() and path.suffix in (".db3", ".mcap")):
        raise InputError(
            f"{path}: is no ROS 2 bag; expected a folder with metadata.yaml, or a .db3 or .mcap file"
            + ". `rosbags-convert` converts a ROS 1 bag" * (path.suffix == ".bag")
        )
    with _reading(path):
        reader = Reader(path)
        reader.open()
    try:
        yield Bag(path, reader)
    finally:
        reader.close()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # rosbags lets SQLite's, zstd's and struct's own errors through
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{path}: the bag is damaged or cut short: {cause}") from None


_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_MAX_PIXELS = 50_000_000
# For each of ROS's encodings, Pillow's mode and the order of the bytes.
_RAW = {
    "rgb8": ("RGB", "RGB"),
    "bgr8": ("RGB", "BGR"),
    "8uc3": ("RGB", "BGR"),
    "rgba8": ("RGB", "RGBX"),
    "bgra8": ("RGB", "BGRX"),
    "mono8": ("L", "L"),
    "8uc1": ("L", "L"),
}
# Where Y, U, the next pixel's Y and V stand in four bytes.
_YUV = {"yuv422": (1, 0, 3, 2), "uyvy": (1, 0, 3, 2), "yuv422_yuy2": (0, 1, 2, 3), "yuyv": (0, 1, 2, 3)}


def find_camera(bag: Bag, asked: str | None) -> str | None:
    if asked:
        return bag.topic(asked, _TYPES, "images")
    topics = [topic for topic in bag.topics_of(_TYPES) if "depth" not in topic.rpartition("/")[2].lower()]
    topics = [topic for topic in topics if "/depth/" not in topic and "depth_to" not in topic]
    if len({topic.removesuffix("/compressed") for topic in topics}) > 1:
        raise bag.lacks("has several cameras; name the one that looks forward with --camera")
    return topics[0] if topics else None


def to_picture(message: Any) -> Image.Image | None:
    """Returns the frame as an RGB picture, or None if it is damaged."""
    try:
        if not hasattr(message, "format"):
            return _raw(message).convert("RGB")
        if not any(kind in message.format.lower() for kind in ("h264", "h265", "hevc", "av1", "depth")):
            picture = Image.open(io.BytesIO(message.data), formats=["JPEG", "PNG"])
            return picture.convert("RGB") if picture.width * picture.height <= _MAX_PIXELS else None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
    raise InputError(f"the camera's frames are {message.format!r}; JPEG and PNG pictures can be read")


def _raw(message: Any) -> Image.Image:
    size, encoding = (message.width, message.height), message.encoding.lower()
    rows = message.data.reshape(message.height, -1)
    if not 0 < message.width <= rows.shape[1]:
        raise ValueError("fewer bytes than pixels")
    if encoding in _RAW:
        mode, order = _RAW[encoding]
        return Image.frombytes(mode, size, rows.tobytes(), "raw", order, rows.shape[1])
    if encoding in _YUV:
        first, u, second, v = _YUV[encoding]
        pairs = rows[:, : 2 * message.width].reshape(message.height, -1, 4)
        return Image.frombytes("YCbCr", size, np.take(pairs, [first, u, v, second, u, v], axis=2).tobytes())
    known = ", ".join([*_RAW, *_YUV])
    raise InputError(
        f"the camera's frames are {encoding!r}; choose a --camera with frames in JPEG, PNG, {known}"
    )
