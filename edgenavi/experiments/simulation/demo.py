"""The demo, which generates houses, trains a fleet in them, and exports and runs each robot's planner."""

import math
from pathlib import Path
from random import Random
from typing import NamedTuple

from coordinator.run import is_run, read_settings
from edge_client.agents import choose_settings
from edge_client.runtime.running import Runner
from edgenavi.experiments.simulation.experiment import Experiment
from edgenavi.experiments.simulation.fleet import OnProgress, simulate
from edgenavi.experiments.simulation.host import state_folder
from edgenavi.experiments.simulation.summary import Metrics, Summary
from edgenavi.runs import export_model
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.metrics import score_episode, summarize
from shared.settings.choices import changed
from sim_bridges.data.folder import DataFolder
from sim_bridges.generated.folder import write_houses

# The run is short, and its few houses differ more than real ones do, so robots personalize sooner.
SETTINGS = changed(
    choose_settings(default_preset="planner"),
    {
        "options.own_instructions": 0,
        "federation.rounds": 10,
        "federation.per_round": 4,
        "federation.server_momentum": 0.5,
        "federation.final_server_share": 1.0,
        "training.final_rate_share": 0.5,
        "personal.warmup_share": 0.25,
        "personal.plain_share": 0.25,
        "personal.threshold": 0.5,
    },
)
_RANDOM_TRIES = 20


class Demo(NamedTuple):
    summary: Summary
    onnx: Metrics  # val_seen, each house with its own bundle
    random: Metrics


def run_demo(out: Path, on_progress: OnProgress) -> Demo:
    data = out / "data"
    write_houses(data, houses=6, unseen=2, paths=50, seed=0)
    settings = read_settings(out) if is_run(out) else SETTINGS  # A stored demo keeps its own settings.
    experiment = Experiment(data=str(data.absolute()), out=str(out.absolute()), settings=settings)
    summary = simulate(experiment, None, on_progress)
    on_progress(summary.rounds, "exporting")
    folder, scores = DataFolder(data), []
    for scan in summary.houses:
        export_model(state_folder(out, scan), out / "bundles" / scan)
        runner = Runner(out / "bundles" / scan, data)
        episodes = runner.episodes("val_seen", [scan])
        walked = runner.run(episodes).trajectories
        scores += [
            score_episode(folder.graph(scan), e, [v for v, *_ in walked[e.instr_id]]) for e in episodes
        ]
    return Demo(summary, summarize(scores), _random_agent(folder))


def _random_agent(folder: DataFolder) -> Metrics:
    """Returns the scores of a random walk that has a path's mean length and never turns straight back."""
    episodes, random = folder.episodes("val_seen"), Random(0)
    steps = math.ceil(sum(len(episode.path) - 1 for episode in episodes) / len(episodes))
    return summarize(
        score_episode(graph, episode, _random_walk(graph, episode, steps, random))
        for episode in episodes
        for graph in [folder.graph(episode.scan)] * _RANDOM_TRIES
    ) | {"episodes": len(episodes)}


def _random_walk(graph: Graph, episode: Episode, steps: int, random: Random) -> list[str]:
    walk = [graph.index[episode.path[0]]]
    for _ in range(steps):
        if onward := [other for other in graph.neighbours[walk[-1]] if other not in walk[-2:]]:
            walk.append(random.choice(onward))
    return [graph.viewpoints[number] for number in walk]
