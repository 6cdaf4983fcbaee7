"""What a policy needs from a simulator, and the built-in one, which walks a house's graph.

A bridge to another simulator is a module with its own `read_episodes` and `open_simulator`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from numpy.typing import ArrayLike

from shared.navigation.episode import Episode
from shared.navigation.metrics import SUCCESS_METRES, score_episode
from shared.navigation.observation import Candidate, Observation
from shared.navigation.views import VIEW_ELEVATIONS, VIEW_HEADINGS, view_index
from shared.settings.schema import FeatureSettings
from shared.weights import Floats
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.source import load_house
from sim_bridges.house import House


@dataclass(frozen=True)
class Setup:
    """The data and features that a simulator is opened with."""

    folder: DataFolder
    features: FeatureSettings  # what the policy takes
    feature_file: Path | None = None
    scenes: Path | None = None
    encode: Callable[[ArrayLike], Floats] | None = None  # 36 pictures to views, where the bundle can
    needs_captions: bool = True

    def house(self, scan: str) -> House:
        return load_house(
            self.folder, scan, self.features, self.feature_file, needs_captions=self.needs_captions
        )


class Simulator(Protocol):
    """A simulator of one agent in one episode at a time. Episodes come house by house."""

    def reset(self, episode: Episode) -> Observation:
        """Puts the agent at the start, with its heading snapped to a view."""

    def move(self, viewpoint: str) -> Observation:
        """Walks to one of the last observation's candidates, and faces the view that it lay in."""

    def score(
        self, episode: Episode, viewpoints: Sequence[str], radius: float = SUCCESS_METRES
    ) -> dict[str, float]:
        """Returns the metrics of the episode that just ended, in which these viewpoints were visited."""


def observe(viewpoint: str, view: int, candidates: Sequence[Candidate], views: Floats) -> Observation:
    """Returns the observation of an agent that faces this one of the 36 views."""
    return Observation(viewpoint, VIEW_HEADINGS.item(view), VIEW_ELEVATIONS.item(view), candidates, views)


class GraphSimulator:
    """The built-in simulator, which walks a graph. It keeps one house in memory at a time."""

    def __init__(self, house_of: Callable[[str], House]) -> None:
        self._house_of = lru_cache(maxsize=1)(house_of)

    def reset(self, episode: Episode) -> Observation:
        self._house = self._house_of(episode.scan)
        return self._stand(episode.path[0], episode.heading, 0.0)

    def move(self, viewpoint: str) -> Observation:
        target = {each.viewpoint: each for each in self._seen.candidates}[viewpoint]
        return self._stand(viewpoint, target.heading, target.elevation)

    def score(
        self, episode: Episode, viewpoints: Sequence[str], radius: float = SUCCESS_METRES
    ) -> dict[str, float]:
        return score_episode(self._house.graph, episode, viewpoints, radius)

    def _stand(self, viewpoint: str, heading: float, elevation: float) -> Observation:
        graph, view = self._house.graph, int(view_index(heading, elevation))
        views = self._house.views[graph.index[viewpoint]]
        self._seen = observe(viewpoint, view, graph.candidates(viewpoint), views)
        return self._seen


def read_episodes(setup: Setup, split: str, scans: Sequence[str], languages: Sequence[str]) -> list[Episode]:
    """Returns a split's episodes. No scans or no languages means all of them."""
    return setup.folder.episodes(split, scans, languages)


@contextmanager
def open_simulator(setup: Setup, episodes: Sequence[Episode]) -> Iterator[Simulator]:
    yield GraphSimulator(setup.house)
