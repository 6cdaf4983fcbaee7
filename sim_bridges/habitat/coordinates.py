"""Converts between Matterport's frame (z up) and habitat's (y up; an unturned agent looks along -z)."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

Point = tuple[float, float, float]  # in habitat's frame
Quaternion = tuple[float, float, float, float]  # x, y, z, w


def to_habitat(position: ArrayLike) -> Point:
    x, y, z = np.asarray(position, np.float64).tolist()
    return x, z, -y


def from_habitat(point: Point) -> NDArray[np.float64]:
    x, y, z = point
    return np.array([x, -z, y])


def rotation_of(heading: float, elevation: float) -> Quaternion:
    """Returns a turn of -heading about +y, followed by a tilt of `elevation` about the camera's own x."""
    x, y, z, w = Rotation.from_euler("YX", [-heading, elevation]).as_quat().tolist()
    return x, y, z, w


def heading_of(rotation: Quaternion) -> float:
    """Returns the heading of a rotation, whose quaternion need not have unit length."""
    x, y, z, w = rotation
    return math.atan2(-2 * (x * z + w * y), w * w + z * z - x * x - y * y) % math.tau
