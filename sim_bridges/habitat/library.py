"""The one place that imports habitat-sim."""

import os
from typing import Any

from shared.errors import MissingError

_INSTALL = (
    "install habitat-sim 0.3 for this Python, in its headless variant where there is no display: "
    "see https://github.com/facebookresearch/habitat-sim"
)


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
    """One agent with this sensor. Without one, no GL context is opened."""
    habitat = import_habitat()
    settings, agent = habitat.SimulatorConfiguration(), habitat.AgentConfiguration()
    settings.scene_id, settings.gpu_device_id, settings.enable_physics = scene, device, False
    settings.load_semantic_mesh = False
    agent.sensor_specifications = [sensor] if sensor else []
    return habitat.Configuration(settings, [agent])
