"""Renders the 36 views from any point of a house, for a policy or into picture files."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from shared.errors import InputError
from shared.navigation.graph import Graph
from shared.navigation.views import VIEW_ELEVATIONS, VIEW_HEADINGS, VIEWS
from sim_bridges.camera import HEIGHT, HORIZONTAL_FOV, WIDTH
from sim_bridges.habitat.library import Point, configuration, import_habitat, loading, rotation_of, to_habitat
from sim_bridges.habitat.probe import find_renderer

# A simulator keeps every mesh that it has loaded, and a new one takes many seconds to start in software.
_MESH_BYTES_KEPT = 2**28
_SENSOR = "colour"


class Renderer:
    """A camera in habitat-sim, used as a context manager. A process can have one open at a time."""

    def __init__(self) -> None:
        self._habitat = import_habitat()
        self._device, _ = find_renderer()
        self._simulator: Any = None
        self._scene: Path | None = None
        self._mesh_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def views(self, scene: Path, camera: Point) -> NDArray[np.uint8]:
        """Returns the RGB pictures from this position, as [36, height, width, 3]."""
        if scene != self._scene:
            self._load(scene)
        pictures = np.empty((VIEWS, HEIGHT, WIDTH, 3), np.uint8)
        for view, angles in enumerate(zip(VIEW_HEADINGS, VIEW_ELEVATIONS, strict=True)):
            # The agent is the bare camera: it tilts as a whole, with the sensor at its origin.
            pose = self._habitat.AgentState(np.array(camera, np.float32), list(rotation_of(*angles)))
            self._simulator.get_agent(0).set_state(pose)
            frame = self._simulator.get_sensor_observations()[_SENSOR]
            for channel in range(3):  # several times faster than copying three bytes of every four at once
                pictures[view, :, :, channel] = frame[:, :, channel]
        return pictures

    def _load(self, scene: Path) -> None:
        if self._mesh_bytes > _MESH_BYTES_KEPT:
            self._close()
        sensor = self._habitat.CameraSensorSpec()
        sensor.uuid, sensor.resolution, sensor.position = _SENSOR, [HEIGHT, WIDTH], [0.0, 0.0, 0.0]
        sensor.hfov = math.degrees(HORIZONTAL_FOV)
        settings, self._scene = configuration(str(scene), sensor, self._device), None
        with loading(scene):
            if self._simulator is None:
                self._simulator = self._habitat.Simulator(settings)
            else:
                self._simulator.reconfigure(settings)
        self._scene = scene
        self._mesh_bytes += scene.stat().st_size

    def _close(self) -> None:
        if self._simulator is not None:
            self._simulator.close()
        self._simulator, self._scene, self._mesh_bytes = None, None, 0


def save_views(
    renderer: Renderer, graph: Graph, scene: Path, out: Path, on_viewpoint: Callable[[], None] = lambda: None
) -> None:
    """Renders every viewpoint's 36 views into the folders that `features extract` reads."""
    from PIL import Image  # Rendering for a policy needs no pillow.

    if unfit := [name for name in graph.viewpoints if "/" in name or name.startswith(".")]:
        raise InputError(
            f"{graph.scan}: viewpoint {unfit[0]!r} cannot be a folder's name; give it another id"
        )
    for viewpoint, position in zip(graph.viewpoints, graph.positions, strict=True):
        folder = out / graph.scan / viewpoint
        folder.mkdir(parents=True, exist_ok=True)
        for view, picture in enumerate(renderer.views(scene, to_habitat(position))):
            Image.fromarray(picture).save(folder / f"{view:02}.jpg", quality=95, subsampling=0)
        on_viewpoint()
