"""The bridge to MatterSim, which walks by its turns and moves and takes positions and candidates from it."""

import importlib.util
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from shared.errors import EdgenaviError, InputError, MissingError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.observation import Candidate, Observation
from shared.navigation.views import COLUMNS, view_index
from sim_bridges.camera import HEIGHT, VERTICAL_FOV, WIDTH
from sim_bridges.house import House
from sim_bridges.simulator import GraphSimulator, Setup, Simulator, observe, read_episodes

_ADVICE = (
    "build github.com/peteanderson80/Matterport3DSimulator for this Python and put its build folder on "
    "PYTHONPATH, or use --sim graph, which walks the same trajectories"
)

MAX_WAYPOINTS = 10_000  # its format has a flag for every pair, which then takes 700 MB

__all__ = ["MatterSimulator", "open_simulator", "read_episodes"]


class Location(NamedTuple):
    viewpoint: str
    number: int  # in the graph's file
    position: tuple[float, float, float]


class State(NamedTuple):
    """A copy of MatterSim's state. The current API hands out live objects that its next call changes."""

    view: int
    navigable: list[Location]  # where the agent stands, then the viewpoints ahead of it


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
        path = module.__file__ or "".join(module.__path__)
        raise MissingError(f"{path} is named MatterSim, but is not the simulator; {_ADVICE}")
    return module


class Agent:
    """One agent with R2R's camera, discrete views and no rendering.

    It hides the difference between MatterSim's two APIs: v0.1 takes scalars, and the current one takes
    batches.
    """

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
        """Goes to `navigable[index]`, and turns by one view in the direction of each angle's sign."""
        self._sim.makeAction(*self._batch(index, heading, elevation))

    def state(self) -> State:
        state = self._sim.getState()[0] if self.is_batched else self._sim.getState()
        return State(state.viewIndex, [self._copy(location) for location in state.navigableLocations])

    def _copy(self, location: Any) -> Location:
        x, y, z = (location.x, location.y, location.z) if self.is_batched else location.point
        return Location(location.viewpointId, location.ix, (x, y, z))

    def _batch(self, *arguments: object) -> list[object]:
        return [[each] if self.is_batched else each for each in arguments]


def write_connectivity(folder: Path, graphs: Iterable[Graph]) -> None:
    """Writes graphs into a folder in the form that MatterSim reads.

    MatterSim aborts the process on a file that it cannot parse or find, and loads every house that
    `scans.txt` lists. A copy of just the graphs in use avoids both, and lets it walk any building that we can
    read.
    """
    names = []
    for graph in graphs:
        if len(graph.viewpoints) > MAX_WAYPOINTS:
            raise InputError(
                f"{graph.scan} has {len(graph.viewpoints):,} viewpoints, and MatterSim, which keeps a flag "
                f"for every pair, takes up to {MAX_WAYPOINTS:,}; use --sim graph"
            )
        names.append(file_name(graph.scan))
        with (folder / f"{names[-1]}_connectivity.json").open("w", encoding="utf-8") as file:
            for number in range(len(graph.viewpoints)):
                file.write(("," if number else "[") + json.dumps(_node(graph, number), ensure_ascii=False))
            file.write("]")
    (folder / "scans.txt").write_text("\n".join(names))


def file_name(scan: str) -> str:
    """Returns a name for the scan that has no white space, at which MatterSim splits `scans.txt`."""
    return scan.encode().hex()


def _node(graph: Graph, number: int) -> dict[str, object]:
    x, y, z = graph.positions[number].tolist()
    linked = [False] * len(graph.viewpoints)
    for other in graph.neighbours[number]:
        linked[other] = True
    return {
        "image_id": graph.viewpoints[number],
        "pose": [1, 0, 0, x, 0, 1, 0, y, 0, 0, 1, z, 0, 0, 0, 1],
        "included": True,
        "unobstructed": linked,
    }


@contextmanager
def open_simulator(setup: Setup, episodes: Sequence[Episode]) -> Iterator[Simulator]:
    module = import_mattersim()
    with tempfile.TemporaryDirectory(prefix="edgenavi-") as folder:
        write_connectivity(Path(folder), map(setup.folder.graph, {episode.scan for episode in episodes}))
        yield MatterSimulator(Agent(module, Path(folder)), setup.house)


class MatterSimulator(GraphSimulator):
    """A simulator in which MatterSim moves the agent. It scores walks as the built-in one does."""

    def __init__(self, agent: Agent, house_of: Callable[[str], House]) -> None:
        super().__init__(house_of)
        self._agent = agent
        self._candidates: dict[tuple[str, str], list[Candidate]] = {}  # by scan and viewpoint

    def reset(self, episode: Episode) -> Observation:
        self._house = self._house_of(episode.scan)
        try:
            self._agent.start(file_name(episode.scan), episode.path[0], episode.heading)
        except (IndexError, ValueError) as error:
            raise EdgenaviError(
                f"MatterSim cannot start at {episode.path[0]!r} in {episode.scan} ({error}); "
                "it loads graphs once in a process, so use a new process for other houses"
            ) from None
        return self._observe()

    def move(self, viewpoint: str) -> Observation:
        target = {each.viewpoint: each for each in self._seen.candidates}[viewpoint]
        self._face(int(view_index(target.heading, target.elevation)))
        ahead = [location.viewpoint for location in self._agent.state().navigable]
        self._agent.act(ahead.index(viewpoint), 0, 0)
        return self._observe()

    def _observe(self) -> Observation:
        view, (here, *_) = self._agent.state()
        graph = self._house.graph
        if (key := (graph.scan, here.viewpoint)) not in self._candidates:
            self._candidates[key] = self._find_candidates(here)
        views = self._house.views[graph.index[here.viewpoint]]
        self._seen = observe(here.viewpoint, view, self._candidates[key], views)
        return self._seen

    def _find_candidates(self, here: Location) -> list[Candidate]:
        """Returns the neighbours seen in one full turn. Elevation does not change what is navigable."""
        seen: set[Location] = set()
        for _ in range(COLUMNS):
            seen.update(self._agent.state().navigable[1:])
            self._agent.act(0, 1, 0)
        return [
            Candidate.at_offset(
                location.viewpoint, *(b - a for a, b in zip(here.position, location.position, strict=True))
            )
            for location in sorted(seen, key=lambda location: location.number)
        ]

    def _face(self, view: int) -> None:
        row, column = divmod(self._agent.state().view, COLUMNS)
        rise, turn = view // COLUMNS - row, (view - column + COLUMNS // 2) % COLUMNS - COLUMNS // 2
        for done in range(max(abs(rise), abs(turn))):
            self._agent.act(0, turn * (done < abs(turn)), rise * (done < abs(rise)))
