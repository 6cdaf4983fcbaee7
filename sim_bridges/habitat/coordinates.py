"""Between Matterport's frame (z up) and habitat's (y up, and an unturned agent looks along -z)."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

Point = tuple[float, float, float]  # in habitat's frame
Quaternion = tuple[float, float, float, float]  # x, y, z, w


def to_habitat(position: ArrayLike) -> Point:
    x, y, z = np.asarray(position, np.float64).tolist()
    return x, z, -y


def from_habitat(point: Point) -> NDArray[np.float64]:
    x, y, z = point
    return np.array([x, -z, y])


def rotation_of(heading: float, elevation: float) -> Quaternion:
    """A turn of -heading about +y, and then a tilt of `elevation` about the camera's own x."""
    turn_sin, turn_cos = math.sin(-heading / 2), math.cos(heading / 2)
    tilt_sin, tilt_cos = math.sin(elevation / 2), math.cos(elevation / 2)
    return turn_cos * tilt_sin, turn_sin * tilt_cos, -turn_sin * tilt_sin, turn_cos * tilt_cos


def heading_of(rotation: Quaternion) -> float:
    """The quaternion need not have unit length."""
    x, y, z, w = rotation
    return math.atan2(-2 * (x * z + w * y), w * w + z * z - x * x - y * y) % math.tau
