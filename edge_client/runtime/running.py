"""Lets a policy follow instructions in a simulator."""

import importlib
import logging
import math
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from edge_client.agents import agent_for
from edge_client.runtime.bundle import IMAGE, read_bundle
from edge_client.runtime.policy import Decision, Policy, Trip
from edge_client.runtime.view_encoder import ViewEncoder
from shared.errors import InputError, did_you_mean
from shared.navigation.episode import Episode
from shared.navigation.metrics import SUCCESS_METRES, check_radius, summarize
from shared.navigation.observation import Observation
from shared.navigation.results import Pose
from sim_bridges.data.folder import DataFolder
from sim_bridges.simulator import Setup, Simulator


class Outcome(NamedTuple):
    trajectories: dict[str, list[Pose]]  # by instr_id, in the episodes' order
    metrics: dict[str, float]  # only `episodes` where the goals are withheld
    confidences: dict[str, float]  # a planner's


def follow(policy: Policy, simulator: Simulator, episode: Episode) -> Iterator[tuple[Observation, Decision]]:
    """Yields what the agent sees and decides at each viewpoint.

    The policy is not shown the episode's path.
    """
    seen = simulator.reset(episode)
    return _steps(policy.start(episode.instruction, seen.heading, drive_unsure=True), simulator, seen)


def _steps(trip: Trip, simulator: Simulator, seen: Observation) -> Iterator[tuple[Observation, Decision]]:
    blocked: set[tuple[str, str]] = set()
    while True:
        candidates = [each for each in seen.candidates if (seen.viewpoint, each.viewpoint) not in blocked]
        decision = trip.step(seen.viewpoint, candidates, features=seen.views)
        yield seen, decision
        if decision.viewpoint is None:
            return
        left, seen = seen.viewpoint, simulator.move(decision.viewpoint)
        if seen.viewpoint == left:
            if trip.plan is None:  # Only a planner can find a way round.
                return
            blocked.add((left, decision.viewpoint))


def run_episodes(
    policy: Policy | Callable[[str], Policy],
    simulator: Simulator,
    episodes: Sequence[Episode],
    on_episode: Callable[[], None] = lambda: None,
    radius: float = SUCCESS_METRES,
) -> Outcome:
    """Walks every episode and scores it. `policy` may be a function that returns each scan's policy."""
    has_goals = any(len(episode.path) > 1 for episode in episodes)
    trajectories: dict[str, list[Pose]] = {episode.instr_id: [] for episode in episodes}
    scores, confidences = [], {}
    for scan, in_scan in groupby(sorted(episodes, key=lambda each: each.scan), lambda each: each.scan):
        here = policy if isinstance(policy, Policy) else policy(scan)
        for episode in in_scan:
            start = simulator.reset(episode)
            trip = here.start(episode.instruction, start.heading, drive_unsure=True)
            poses = trajectories[episode.instr_id] = [
                pose_of(seen) for seen, _ in _steps(trip, simulator, start)
            ]
            if trip.plan:
                confidences[episode.instr_id] = trip.plan.confidence
            if has_goals:
                scores.append(simulator.score(episode, [viewpoint for viewpoint, _, _ in poses], radius))
            on_episode()
    return Outcome(trajectories, summarize(scores) if has_goals else {"episodes": len(episodes)}, confidences)


def pose_of(seen: Observation) -> Pose:
    return seen.viewpoint, seen.heading, seen.elevation


BRIDGES = {
    "graph": "sim_bridges.simulator",
    "mattersim": "sim_bridges.mattersim.bridge",
    "habitat": "sim_bridges.habitat.bridge",
}

_log = logging.getLogger(__name__)


class Runner:
    """Runs a bundle in the chosen simulator, on a split or on one instruction."""

    def __init__(
        self,
        bundle: Path,
        data: Path,
        simulator: str = "graph",
        feature_file: Path | None = None,
        scenes: Path | None = None,
        *,
        fill_paths: bool = False,
    ) -> None:
        if simulator not in BRIDGES:
            raise InputError(f"--sim {simulator}: no such simulator; {did_you_mean(simulator, BRIDGES)}")
        if scenes and simulator != "habitat":
            raise InputError("--scenes is only for --sim habitat")
        self._bundle, self._bridge = read_bundle(bundle), importlib.import_module(BRIDGES[simulator])
        self._agent, features = agent_for(self._bundle.settings), self._bundle.settings.features
        encoder = ViewEncoder(features, self._bundle.graphs.get(IMAGE))
        folder, encode = (
            DataFolder(data, fill_paths=fill_paths),
            encoder.encode if encoder.has_encoder else None,
        )
        self._setup = Setup(folder, features, feature_file, scenes, encode, self._agent.needs_captions)
        self._stepping = None if self._agent.uses_map else Policy(self._bundle)
        self._own_sites = self._bundle.site.unpack(features.width).keys()

    def episodes(self, split: str, scans: Sequence[str] = (), languages: Sequence[str] = ()) -> list[Episode]:
        episodes: list[Episode] = self._bridge.read_episodes(self._setup, split, scans, languages)
        if not episodes:
            where = f" in {', '.join(scans)}" if scans else ""
            raise InputError(f"{self._setup.folder.path}: {split} has no episodes{where}")
        return episodes

    def run(
        self,
        episodes: Sequence[Episode],
        on_episode: Callable[[], None] = lambda: None,
        radius: float | None = None,
    ) -> Outcome:
        """Walks and scores the episodes. Without a radius, it takes that of the bundle's run."""
        radius = self._bundle.settings.success_radius if radius is None else check_radius(radius)
        with self._open(episodes) as simulator:
            return run_episodes(self._policy_in, simulator, episodes, on_episode, radius)

    def try_instruction(
        self, instruction: str, scans: Sequence[str], start: str, heading: float
    ) -> list[tuple[Observation, Decision]]:
        folder = self._setup.folder
        scans = scans or folder.scans()
        if len(scans) != 1:
            raise InputError(f"--instruction needs one house of {folder.path}: give --scan ID")
        graph, start = folder.graph(scans[0]), unicodedata.normalize("NFC", start)
        if start not in graph.index:
            advice = did_you_mean(start, graph.viewpoints)
            raise InputError(f"--start {start}: {graph.scan} has no such viewpoint; {advice}")
        if not math.isfinite(heading):
            raise InputError(f"--heading {heading}: give an angle in radians")
        episode = Episode("instruction", "instruction", graph.scan, instruction, (start,), heading)
        with self._open([episode]) as simulator:
            return list(follow(self._policy_in(graph.scan), simulator, episode))

    def _policy_in(self, scan: str) -> Policy:
        """Returns the policy for a house.

        A planner is given its map, and in its own site the demonstrations.
        """
        if self._stepping:
            return self._stepping
        demonstrations = self._setup.folder.demonstrations([scan]) if scan in self._own_sites else []
        return Policy(self._bundle.holding([self._setup.house(scan)], demonstrations))

    def _open(self, episodes: Sequence[Episode]) -> AbstractContextManager[Simulator]:
        for note in self._agent.notes_about(episodes):
            _log.warning("There are %s", note)
        opened: AbstractContextManager[Simulator] = self._bridge.open_simulator(self._setup, episodes)
        return opened
