"""Finds out whether habitat-sim is installed and can render.

habitat-sim ends the process, with no exception, if it cannot open a GL context. So that is tried in a process
of its own.
"""

import os
import subprocess
import sys
from functools import cache

from shared.errors import MissingError
from shared.processes import module_command
from sim_bridges.habitat.library import configuration, import_habitat

# -1 is any EGL device, which a build without CUDA needs. A build for a display takes only 0.
_DEVICES = (-1, 0)
_SECONDS = 100


def probe() -> str:
    version = import_habitat().__version__
    return f"habitat-sim {version}, which renders on {find_renderer()[1]}"


@cache
def find_renderer() -> tuple[int, str]:
    """Returns the `gpu_device_id` that works here, and the name of the driver behind it."""
    causes = []
    for device in _DEVICES:
        try:
            done = subprocess.run(
                module_command(__name__, str(device)),
                env={**os.environ, "MAGNUM_LOG": "default", "PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            causes.append(f"no answer within {_SECONDS} s")
            break
        if done.returncode == 0:
            return device, done.stdout.partition("Renderer: ")[2].partition("\n")[0] or "OpenGL"
        causes.append("; ".join(done.stderr.strip().splitlines()[-2:]) or f"exit code {done.returncode}")
    raise MissingError(
        f"habitat-sim cannot render here ({causes[0]}); install your GPU driver's EGL library, or Mesa's to "
        "render in software (on Debian: libegl-mesa0 and libgl1-mesa-dri), and use habitat-sim's headless "
        "variant. `run --features FILE` needs no rendering"
    )


def _open_context(device: int) -> None:
    habitat = import_habitat()
    sensor = habitat.CameraSensorSpec()
    sensor.sensor_type = habitat.SensorType.DEPTH  # a colour sensor would first compute lighting maps
    habitat.Simulator(configuration("NONE", sensor, device)).close()


if __name__ == "__main__":
    _open_context(int(sys.argv[1]))
