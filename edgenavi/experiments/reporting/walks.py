"""Picks the walks that a page shows."""

from pathlib import Path
from typing import NamedTuple

from edgenavi.experiments.simulation.summary import Summary
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.metrics import SUCCESS_METRES, score_episode
from shared.navigation.results import read_results
from shared.navigation.walks import walk_faults
from shared.seeds import stable_hash
from sim_bridges.data.folder import DataFolder


class Walk(NamedTuple):
    episode: Episode
    graph: Graph
    viewpoints: list[str]
    scores: dict[str, float]

    @property
    def succeeded(self) -> bool:
        return self.scores["sr"] > 0


def find_data(run: Path, summary: Summary) -> DataFolder:
    """Where the run read it, or else inside the run, where a demo's has moved with it."""
    for path in (Path(summary.data), run / "data"):
        if path.is_dir():
            return DataFolder(path, fill_paths=True)
    raise InputError(f"the data folder is no longer at {summary.data}")


def pick_walks(
    results: Path, folder: DataFolder, split: str, count: int, radius: float = SUCCESS_METRES
) -> list[Walk]:
    """Up to `count` successes, then as many failures. Only the outcome, the house and a hash decide."""
    trajectories = read_results(results)
    episodes = {episode.instr_id: episode for episode in folder.episodes(split)} if trajectories else {}
    graphs = {scan: folder.graph(scan) for scan in {episode.scan for episode in episodes.values()}}
    walks = []
    for instr_id in sorted(trajectories, key=stable_hash):
        episode, path = episodes.get(instr_id), trajectories[instr_id]
        if episode is None or path[0] != episode.path[0] or walk_faults(graphs[episode.scan], path):
            raise InputError(
                f"{folder.path}: is not the data of this run: its {split} does not fit "
                f"episode {instr_id} of {results}"
            )
        graph = graphs[episode.scan]
        walks.append(Walk(episode, graph, path, score_episode(graph, episode, path, radius)))
    by_outcome = ([walk for walk in walks if walk.succeeded is wanted] for wanted in (True, False))
    return [walk for each in by_outcome for walk in _houses_in_turn(each)[:count]]


def _houses_in_turn(walks: list[Walk]) -> list[Walk]:
    """Every house's first walk comes before any house's second."""
    seen: dict[str, int] = {}

    def turn(walk: Walk) -> int:
        seen[walk.episode.scan] = seen.get(walk.episode.scan, 0) + 1
        return seen[walk.episode.scan]

    return sorted(walks, key=turn)
