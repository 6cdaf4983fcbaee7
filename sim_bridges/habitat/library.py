"""Imports and configures habitat-sim, finds the meshes that it loads, and converts to and from its frame.

Matterport's frame has z up. Habitat's has y up, and there an unturned agent looks along -z.
"""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from shared.errors import InputError, MissingError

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


_INSTALL = (
    "install habitat-sim 0.3 for this Python, in its headless variant where there is no display: "
    "see https://github.com/facebookresearch/habitat-sim"
)

_FOLDERS = (".", "mp3d", "scene_datasets/mp3d")


def import_habitat() -> Any:
    for variable in ("MAGNUM_LOG", "HABITAT_SIM_LOG"):
        os.environ.setdefault(variable, "quiet")
    try:
        import habitat_sim
    except Exception as error:  # a wrong numpy or a missing library shows as several kinds
        if isinstance(error, ModuleNotFoundError) and error.name == "habitat_sim":
            raise MissingError(f"habitat-sim is not installed; {_INSTALL}") from None
        raise MissingError(
            f"habitat-sim is installed but does not load ({error}); it needs numpy below 2.4 and the "
            "system's EGL and OpenGL libraries (on Debian: libegl1 and libopengl0)"
        ) from None
    if not hasattr(habitat_sim, "Simulator"):
        raise MissingError(f"the module {habitat_sim!r} is not a built habitat-sim; {_INSTALL}")
    return habitat_sim


def configuration(scene: str, sensor: Any = None, device: int = -1) -> Any:
    """Returns the settings for one agent with this sensor. Without a sensor, no GL context is opened."""
    habitat = import_habitat()
    settings, agent = habitat.SimulatorConfiguration(), habitat.AgentConfiguration()
    settings.scene_id, settings.gpu_device_id, settings.enable_physics = scene, device, False
    settings.load_semantic_mesh = False
    agent.sensor_specifications = [sensor] if sensor else []
    return habitat.Configuration(settings, [agent])


def find_scene(data: Path, scenes: Path | None, scan: str) -> Path:
    """Returns the file of a house's mesh in the folder `scenes`, which by default is `data`/scenes."""
    root = scenes or data / "scenes"
    for folder in _FOLDERS:
        for file in (root / folder / scan / f"{scan}.glb", root / folder / f"{scan}.glb"):
            if file.is_file():
                return file.absolute()
    raise InputError(
        f"{root}: has no mesh of {scan}; give --scenes DIR, a folder with {scan}/{scan}.glb or {scan}.glb. "
        "Matterport3D's meshes are the `habitat` task of its download script"
    )


@contextmanager
def loading(scene: Path) -> Iterator[None]:
    """Turns habitat-sim's failure to load the scene into an error that names the file."""
    try:
        yield
    except (AssertionError, RuntimeError) as error:  # habitat-sim's checks raise the first
        cause = str(error).removeprefix("ESP_CHECK failed: ")
        raise InputError(f"{scene}: habitat-sim cannot load it ({cause}); copy or export it again") from None
