"""Judges whether a new bundle is clearly worse than the one in use, on the same trials.

There are two kinds of trial: the site's own demonstrations, and made-up instructions, which every site has.
A model that decays slowly is never clearly worse than the one just before it. So a bundle carries its
*shortfall*, the successes that were lost since the best bundle, and those count against its successor.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from edge_client.agents import agent_for
from edge_client.agents.interface import MapRuntime, SitePlanner
from edge_client.runtime.bundle import Bundle
from edge_client.runtime.policy import Policy
from edge_client.runtime.running import follow
from shared.navigation.episode import Episode
from shared.navigation.views import COLUMNS
from sim_bridges.house import House
from sim_bridges.simulator import GraphSimulator

LEAST_TRIALS = 5  # With fewer, no difference is significant.
_SIGNIFICANCE = 0.05
_COLLAPSE = 3  # A small site must still keep out a model that fails on all of this many.
# The share of the made-up instructions that may be lost, since a fleet's people need not speak as they do.
# It is wider where enough demonstrations that no model has trained on say how the site's people speak.
_MARGIN, _WIDE_MARGIN = 0.04, 0.15


class Successes(NamedTuple):
    """Whether a bundle succeeded in each trial."""

    demonstrations: Sequence[bool]
    made_up: Sequence[bool]


class Judgement(NamedTuple):
    is_worse: bool
    shortfall: dict[str, int]  # that the new bundle would carry, by field of `Successes`


def judge(old: Successes, new: Successes, shortfall: Mapping[str, int], *, is_held_out: bool) -> Judgement:
    """Compares two bundles. A clear gain on the demonstrations outweighs any loss on made-up instructions."""
    lost = {
        kind: max(0, shortfall.get(kind, 0) + sum(before) - sum(after))
        for kind, before, after in zip(Successes._fields, old, new, strict=True)
    }
    if is_clearly_worse(new.demonstrations, old.demonstrations):
        return Judgement(False, lost | {"made_up": 0})
    margin = _WIDE_MARGIN if is_held_out and len(old.demonstrations) >= LEAST_TRIALS else _MARGIN
    is_worse = is_clearly_worse(
        old.demonstrations, new.demonstrations, shortfall.get("demonstrations", 0)
    ) or (
        lost["made_up"] > margin * len(old.made_up)
        and is_clearly_worse(old.made_up, new.made_up, shortfall.get("made_up", 0))
    )
    return Judgement(is_worse, lost)


def is_clearly_worse(old: Sequence[bool], new: Sequence[bool], shortfall: int = 0) -> bool:
    """Returns whether the new model is worse in the same trials, by McNemar's exact test, one-sided.

    Only trials in which they differ count. Between equal models each is a coin toss.
    """
    lost = sum(before and not after for before, after in zip(old, new, strict=True))
    won = sum(new) - sum(old) + lost
    is_significant = bdtr(won, shortfall + lost + won, 0.5) < _SIGNIFICANCE
    return lost > won and bool(is_significant or (not any(new) and lost >= _COLLAPSE))


def on_demonstrations(
    bundle: Bundle,
    trials: Sequence[Episode],
    known: Sequence[Episode],
    houses: Mapping[str, House],
    radius: float,
) -> list[bool]:
    """Returns whether a bundle reaches each trial's goal, with only `known` as its demonstrations."""
    if not trials:
        return []
    policy, simulator = Policy(bundle.holding(houses.values(), known)), GraphSimulator(houses.__getitem__)
    walks = ([seen.viewpoint for seen, _ in follow(policy, simulator, trial)] for trial in trials)
    return [simulator.score(trial, walk, radius)["sr"] > 0 for trial, walk in zip(trials, walks, strict=True)]


def on_made_up(bundle: Bundle) -> list[bool]:
    """Returns whether a bundle plans each of its agent's made-up instructions rightly."""
    agent, features, successes = agent_for(bundle.settings), bundle.settings.features, []
    if trials := agent.made_up_trials():
        runtime = agent.runtime(bundle.graphs, bundle.files)
        assert isinstance(runtime, MapRuntime)
        for site, episodes in trials:
            blank = np.zeros((len(site.waypoints), COLUMNS, features.width), np.float16)
            planner = runtime.planner(site, blank if features.kind == "image" else None)
            successes += [_plans_rightly(planner, episode) for episode in episodes]
    return successes


def _plans_rightly(planner: SitePlanner, trial: Episode) -> bool:
    plan = planner.plan(trial.instruction, planner.graph.index[trial.path[0]], trial.heading, (), ())
    return plan.intent == trial.intent and (plan.intent != "go" or tuple(plan.stops) == trial.stops)
