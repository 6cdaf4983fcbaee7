"""The bridge to habitat-sim: the policy chooses a viewpoint, and the agent walks there on the navmesh."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise

from numpy.typing import ArrayLike

from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.metrics import SUCCESS_METRES, score_distances
from shared.navigation.observation import Observation
from shared.navigation.views import view_index
from shared.site.demonstrations import holds_continuous_episodes
from shared.weights import Floats
from sim_bridges.habitat.continuous import read_continuous_episodes
from sim_bridges.habitat.library import Point, find_scene, import_habitat
from sim_bridges.habitat.navmesh import STRIDE, NavigableHouse
from sim_bridges.habitat.renderer import Renderer
from sim_bridges.simulator import Setup, Simulator, observe

# Gives the 36 views of an agent that stands at a point near a viewpoint.
ViewSource = Callable[[NavigableHouse, str, Point], Floats]

_PANORAMAS_KEPT = 512
_FRAME_ADVICE = (
    "check that the mesh and the graph share one frame, in metres with z up, with viewpoints at camera height"
)

_log = logging.getLogger(__name__)


def read_episodes(setup: Setup, split: str, scans: Sequence[str], languages: Sequence[str]) -> list[Episode]:
    """Returns the split's episodes, in R2R-CE's format or any other, without those that cannot be walked."""
    import_habitat()
    episodes: Sequence[Episode]
    if holds_continuous_episodes(setup.folder.annotation_file(split)):
        episodes = read_continuous_episodes(setup.folder, split, scans, languages)
    else:
        episodes = setup.folder.episodes(split, scans, languages)
    houses = _open_houses(setup, episodes)
    cut_off = [episode for episode in episodes if not houses[episode.scan].route(episode)]
    if cut_off and len(cut_off) == len(episodes):
        raise InputError(
            f"{houses[cut_off[0].scan].scene}: its navmesh joins no episode's start and goal; {_FRAME_ADVICE}"
        )
    if cut_off:
        _log.warning(
            "Left out %d of %d episodes, whose start and goal are not joined by the navmesh (first: %s)",
            len(cut_off),
            len(episodes),
            cut_off[0].instr_id,
        )
    left_out = {episode.instr_id for episode in cut_off}
    return [episode for episode in episodes if episode.instr_id not in left_out]


@contextmanager
def open_simulator(setup: Setup, episodes: Sequence[Episode]) -> Iterator[Simulator]:
    import_habitat()
    houses = _open_houses(setup, episodes)
    if setup.features.kind != "image" or setup.feature_file is not None:
        yield HabitatSimulator(houses, _stored_views(setup))
    elif setup.encode is None:
        raise InputError(
            "this policy takes image features, and its bundle has no encoder to make them from rendered "
            "views; export it again with --encoder NAME, or give --features FILE"
        )
    else:
        with Renderer() as renderer:
            yield HabitatSimulator(houses, live_views(renderer, setup.encode))


class HabitatSimulator:
    def __init__(self, houses: dict[str, NavigableHouse], views_at: ViewSource) -> None:
        self._houses, self._views_at = houses, views_at

    def reset(self, episode: Episode) -> Observation:
        self._house = self._houses[episode.scan]
        self._route = self._house.route(episode)
        if not self._route:
            raise InputError(
                f"{self._house.scene}: viewpoint {episode.path[0]} is not on the navmesh; {_FRAME_ADVICE}"
            )
        self._positions, self._walked = [self._route[0]], 0.0
        return self._observe(episode.path[0], episode.heading, 0.0)

    def move(self, viewpoint: str) -> Observation:
        target = {each.viewpoint: each for each in self._observation.candidates}[viewpoint]
        floor = self._house.floor_points[viewpoint]
        track = self._house.navmesh.walk(self._positions[-1], floor)
        self._walked += math.fsum(math.dist(a, b) for a, b in pairwise(track))
        if math.dist(track[-1], floor) > STRIDE:  # The agent is stuck on the way, so it observes nothing new.
            self._positions.append(track[-1])
            return self._observation
        self._positions.append(floor)
        return self._observe(viewpoint, target.heading, target.elevation)

    def score(
        self, episode: Episode, viewpoints: Sequence[str], radius: float = SUCCESS_METRES
    ) -> dict[str, float]:
        distance = self._house.navmesh.distance
        return score_distances(
            [[distance(point, position) for position in self._positions] for point in self._route],
            length=self._walked,
            reference_length=math.fsum(distance(a, b) for a, b in pairwise(self._route)),
            shortest=distance(self._route[-1], self._positions[0]),
            exact=viewpoints[-1] == episode.path[-1],
            radius=radius,
        )

    def _observe(self, viewpoint: str, heading: float, elevation: float) -> Observation:
        view, standing = int(view_index(heading, elevation)), self._positions[-1]
        candidates = self._house.candidates(viewpoint, standing)
        views = self._views_at(self._house, viewpoint, standing)
        self._observation = observe(viewpoint, view, candidates, views)
        return self._observation


def live_views(renderer: Renderer, encode: Callable[[ArrayLike], Floats]) -> ViewSource:
    @lru_cache(_PANORAMAS_KEPT)  # Nothing moves in a scene.
    def views_at(house: NavigableHouse, viewpoint: str, standing: Point) -> Floats:
        camera = standing[0], house.cameras[viewpoint][1], standing[2]
        return encode(renderer.views(house.scene, camera))

    return views_at


def _stored_views(setup: Setup) -> ViewSource:
    load = lru_cache(maxsize=1)(setup.house)
    return lambda house, viewpoint, _: load(house.graph.scan).views[house.graph.index[viewpoint]]


def _open_houses(setup: Setup, episodes: Sequence[Episode]) -> dict[str, NavigableHouse]:
    folder, scans = setup.folder, sorted({episode.scan for episode in episodes})
    scenes = {scan: find_scene(folder.path, setup.scenes, scan) for scan in scans}
    return {scan: NavigableHouse(folder.graph(scan), scene) for scan, scene in scenes.items()}
