"""Scores models on held-out episodes. Nothing here flows back into training."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

from msgspec import Struct

from edge_client.agents import agent_for
from edgenavi.experiments.simulation.experiment import Experiment
from edgenavi.experiments.simulation.summary import Metrics
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.metrics import score_episode, summarize
from shared.navigation.observation import Candidate
from shared.navigation.results import Pose
from shared.navigation.views import VIEW_ELEVATIONS, VIEW_HEADINGS, view_index
from shared.weights import Weights
from sim_bridges.data.folder import DataFolder
from sim_bridges.house import House


class EpisodeResult(Struct, frozen=True):
    instr_id: str
    scan: str
    trajectory: list[Pose]
    scores: dict[str, float]


class Evaluator:
    """A fixed set of episodes, on which any weights of the experiment's agent can be scored."""

    def __init__(
        self,
        experiment: Experiment,
        episodes: Sequence[Episode],
        house: Callable[[str], House],
        demonstrations: Sequence[Episode] = (),
    ) -> None:
        self._episodes, self._radius = episodes, experiment.settings.success_radius
        self._houses = {scan: house(scan) for scan in sorted({episode.scan for episode in episodes})}
        agent = agent_for(experiment.settings)
        self._navigate = (
            agent.navigator(self._houses, episodes, experiment.device, demonstrations)
            if episodes
            else lambda _: []
        )

    def evaluate(self, weights: Weights) -> list[EpisodeResult]:
        results = []
        for episode, path in zip(self._episodes, self._navigate(weights), strict=True):
            graph = self._houses[episode.scan].graph
            poses, scores = _poses(graph, episode, path), score_episode(graph, episode, path, self._radius)
            results.append(EpisodeResult(episode.instr_id, episode.scan, poses, scores))
        return results


def held_out(
    folder: DataFolder, experiment: Experiment, split: str, scans: Iterable[str] = ()
) -> list[Episode]:
    """Returns the split's episodes, or an empty list if the folder lacks it, as a robot's own site may."""
    return folder.episodes(split, scans, experiment.languages) if split in folder.splits() else []


def metrics_of(results: Iterable[EpisodeResult]) -> Metrics:
    scores = [result.scores for result in sorted(results, key=lambda result: result.instr_id)]
    return summarize(scores) if scores else {"episodes": 0}


def by_house(results: Iterable[EpisodeResult]) -> Mapping[str, list[EpisodeResult]]:
    houses: dict[str, list[EpisodeResult]] = {}
    for result in results:
        houses.setdefault(result.scan, []).append(result)
    return houses


def successes(results: Iterable[EpisodeResult]) -> dict[str, int]:
    """Returns the number of episodes that succeeded in each house."""
    return {scan: sum(r.scores["sr"] > 0 for r in each) for scan, each in by_house(results).items()}


def _poses(graph: Graph, episode: Episode, path: Sequence[str]) -> list[Pose]:
    steps = [(graph.positions[graph.index[b]] - graph.positions[graph.index[a]]) for a, b in pairwise(path)]
    moves = [Candidate.at_offset("", *step.tolist()) for step in steps]
    views = view_index([episode.heading, *(m.heading for m in moves)], [0, *(m.elevation for m in moves)])
    return list(zip(path, VIEW_HEADINGS[views].tolist(), VIEW_ELEVATIONS[views].tolist(), strict=True))
