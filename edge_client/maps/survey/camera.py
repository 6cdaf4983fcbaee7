"""Finds the topic of a forward camera in a bag, and decodes its frames."""

import io
from typing import Any

import numpy as np
from PIL import Image

from edge_client.maps.survey.bag import Bag
from shared.errors import InputError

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
