"""One face for MatterSim's two APIs: v0.1 takes scalars, and the current one takes batches."""

import importlib.util
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from shared.errors import MissingError
from sim_bridges.camera import HEIGHT, VERTICAL_FOV, WIDTH

_ADVICE = (
    "build github.com/peteanderson80/Matterport3DSimulator for this Python and put its build folder on "
    "PYTHONPATH, or use --sim graph, which walks the same trajectories"
)


class Place(NamedTuple):
    viewpoint: str
    number: int  # in the graph's file
    position: tuple[float, float, float]


class State(NamedTuple):
    """A copy: the current API hands out live objects that its next call changes."""

    view: int
    navigable: list[Place]  # where the agent stands, then the viewpoints ahead of it


def import_mattersim() -> ModuleType:
    try:
        module = importlib.import_module("MatterSim")
    except ImportError as error:
        if not (isinstance(error, ModuleNotFoundError) and error.name == "MatterSim"):
            raise MissingError(f"MatterSim is there but does not load ({error}); {_ADVICE}") from None
        if importlib.util.find_spec("mattersim"):
            raise MissingError(
                f"the installed `mattersim` is an unrelated materials-science package from PyPI; {_ADVICE}"
            ) from None
        raise MissingError(
            f"MatterSim is not installed (PyPI's `mattersim` is unrelated); {_ADVICE}"
        ) from None
    if not hasattr(module, "Simulator"):
        place = module.__file__ or "".join(module.__path__)
        raise MissingError(f"{place} is named MatterSim, but is not the simulator; {_ADVICE}")
    return module


class Agent:
    """One agent with R2R's camera, discrete views and no rendering."""

    def __init__(self, module: ModuleType, graphs: Path) -> None:
        sim = self._sim = module.Simulator()
        sim.setRenderingEnabled(False)
        sim.setDiscretizedViewingAngles(True)
        sim.setCameraResolution(WIDTH, HEIGHT)
        sim.setCameraVFOV(VERTICAL_FOV)
        sim.setNavGraphPath(str(graphs))
        self.is_batched = hasattr(sim, "initialize")
        if self.is_batched:
            sim.initialize()
        else:
            sim.init()

    def start(self, scan: str, viewpoint: str, heading: float, elevation: float = 0.0) -> None:
        self._sim.newEpisode(*self._batch(scan, viewpoint, heading, elevation))

    def act(self, index: int, heading: float, elevation: float) -> None:
        """Go to `navigable[index]`, and turn by one view in the direction of each sign."""
        self._sim.makeAction(*self._batch(index, heading, elevation))

    def state(self) -> State:
        state = self._sim.getState()[0] if self.is_batched else self._sim.getState()
        return State(state.viewIndex, [self._place(location) for location in state.navigableLocations])

    def _place(self, location: Any) -> Place:
        x, y, z = (location.x, location.y, location.z) if self.is_batched else location.point
        return Place(location.viewpointId, location.ix, (x, y, z))

    def _batch(self, *arguments: object) -> list[object]:
        return [[each] if self.is_batched else each for each in arguments]
