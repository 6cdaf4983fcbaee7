"""Lets a policy follow instructions in a simulator."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from edge_client.runtime.policy import Decision, Policy
from shared.navigation.episode import Episode
from shared.navigation.metrics import summarize
from shared.navigation.observation import Observation
from shared.navigation.results import Pose
from sim_bridges.simulator import Simulator


class Outcome(NamedTuple):
    trajectories: dict[str, list[Pose]]  # by instr_id, in the episodes' order
    metrics: dict[str, float]  # only `episodes` where the goals are withheld


def follow(policy: Policy, simulator: Simulator, episode: Episode) -> Iterator[tuple[Observation, Decision]]:
    """What the agent sees and decides at each viewpoint. The policy is not shown the episode's path."""
    seen = simulator.reset(episode)
    trip = policy.start(episode.instruction, seen.heading)
    while True:
        decision = trip.step(seen.viewpoint, seen.candidates, features=seen.views)
        yield seen, decision
        if decision.viewpoint is None:
            return
        left, seen = seen.viewpoint, simulator.move(decision.viewpoint)
        if seen.viewpoint == left:  # the way is blocked, and asking again would give the same answer
            return


def drive(
    policy: Policy,
    simulator: Simulator,
    episodes: Sequence[Episode],
    on_episode: Callable[[], None] = lambda: None,
) -> Outcome:
    has_goals = any(len(episode.path) > 1 for episode in episodes)
    trajectories: dict[str, list[Pose]] = {episode.instr_id: [] for episode in episodes}
    scores = []
    for episode in sorted(episodes, key=lambda episode: episode.scan):
        poses = [pose_of(seen) for seen, _ in follow(policy, simulator, episode)]
        trajectories[episode.instr_id] = poses
        if has_goals:
            scores.append(simulator.score(episode, [viewpoint for viewpoint, _, _ in poses]))
        on_episode()
    return Outcome(trajectories, summarize(scores) if has_goals else {"episodes": len(episodes)})


def pose_of(seen: Observation) -> Pose:
    return seen.viewpoint, seen.heading, seen.elevation
