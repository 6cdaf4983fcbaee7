"""Drives a batch of agents through the graph simulator. Those that stop leave the batch."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from edge_client.model.agent import Agent, Decision, Instruction, State
from edge_client.senses import Percept, Text, Trail, pad_instructions, read_instruction
from shared.navigation.episode import Episode
from sim_bridges.graph_sim import Ints, Walkers, World
from sim_bridges.teacher import STOP

_NAVIGATION_BATCH = 128


class Rollout:
    """`copies` agents for each episode, which share one pass of the encoder. Agent n has episode n % len."""

    def __init__(
        self,
        agent: Agent,
        world: World,
        episodes: Sequence[Episode],
        texts: Sequence[NDArray[np.int64]],
        copies: int = 1,
    ) -> None:
        self._agent = agent
        self._device = next(iter(agent.weights.values())).device
        self._trail = Trail(agent.settings.model, copies * len(episodes))
        self._instruction, self._state = agent.encode(Text(*map(self._tensor, pad_instructions(texts))))
        self.walking = np.arange(copies * len(episodes))  # the agents that have not stopped
        self.walkers = Walkers(world, [*episodes] * copies)
        self.around = self.walkers.observe()
        if copies > 1:
            self._keep(self.walking % len(episodes))

    def decide(self) -> Decision:
        percept = Percept(*map(self._tensor, self._trail.perceive(self.around)))
        decision = self._agent.step(self._instruction, self._state, percept)
        self._state = decision.state
        return decision

    def act(self, actions: Ints) -> None:
        movers = np.flatnonzero(actions != STOP)
        self.walking = self.walking[movers]
        if len(movers) == 0:
            return
        slots = actions[movers] - 1
        self._trail.move(self.around, movers, slots)
        self.walkers.move(movers, slots)
        self.around = self.walkers.observe()
        if len(movers) < len(actions):
            self._keep(movers)

    def _keep(self, rows: Ints) -> None:
        kept = self._tensor(rows)
        self._instruction = Instruction(*(part.index_select(0, kept) for part in self._instruction))
        self._state = State(*(part.index_select(0, kept) for part in self._state))

    def _tensor(self, array: NDArray[np.generic]) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)


@torch.no_grad()
def navigate(agent: Agent, world: World, episodes: Sequence[Episode]) -> list[list[str]]:
    """The viewpoints that the agent visits in each episode when it always takes its best action."""
    paths = [[episode.path[0]] for episode in episodes]
    texts = [read_instruction(episode.instruction, agent.settings) for episode in episodes]
    order = sorted(range(len(episodes)), key=lambda number: texts[number].shape[1])
    for start in range(0, len(order), _NAVIGATION_BATCH):
        batch = order[start : start + _NAVIGATION_BATCH]
        rollout = Rollout(agent, world, [episodes[n] for n in batch], [texts[n] for n in batch])
        for _ in range(agent.settings.model.max_steps):
            rollout.act(rollout.decide().logits.argmax(1).cpu().numpy())
            if len(rollout.walking) == 0:
                break
            for number, node in zip(rollout.walking, rollout.walkers.nodes, strict=True):
                paths[batch[number]].append(world.viewpoints[node])
    return paths
