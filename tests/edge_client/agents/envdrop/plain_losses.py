"""Rollouts that keep the whole batch and mask what has ended, and their losses as textbooks give them."""

from typing import NamedTuple

import torch
from torch.distributions import Categorical
from torch.nn.utils.rnn import pad_sequence

from edge_client.agents.envdrop.features import read_instruction
from tests.edge_client.agents.envdrop.plain_walker import STOP, PlainWalker


class Step(NamedTuple):
    policy: Categorical
    lstm_output: torch.Tensor
    advised: int
    taken: int
    reward: float


def walk(model, settings, houses, episodes, choose, allowed):
    """Each agent's steps, and its walker. `choose(agent, time, advised, logits)` gives the action."""
    texts = [torch.tensor(read_instruction(episode.instruction, settings)).T for episode in episodes]
    words, is_word = padded(texts)
    context, state = model.encode(words[..., 0], is_word.sum(1))
    walkers = [PlainWalker(houses[episode.scan], episode, settings.model.odometry) for episode in episodes]
    steps = [[] for _ in episodes]
    for time in range(max(allowed)):
        pose = torch.stack([torch.tensor(walker.pose()) for walker in walkers])
        views = torch.stack([torch.tensor(walker.views()) for walker in walkers])
        candidates = padded([torch.tensor(walker.candidate_features()) for walker in walkers])
        logits, state, lstm_outputs = model.step(
            context, is_word, words[..., 1], state, pose, views, *candidates
        )
        for agent, (walker, so_far) in enumerate(zip(walkers, steps, strict=True)):
            if time < allowed[agent] and not (so_far and so_far[-1].taken == STOP):
                policy = Categorical(logits=logits[agent, : 1 + len(walker.candidates)])
                advised = walker.advice()
                taken = choose(agent, time, advised, policy.logits)
                so_far.append(Step(policy, lstm_outputs[agent], advised, taken, act(walker, taken)))
    return steps, walkers


def act(walker, action):
    """Returns the reward."""
    before = walker.to_go()
    if action == STOP:
        return 2 if before < 3 else -2
    walker.move(action)
    return 1 if walker.to_go() < before else -1


def rollout_loss(model, settings, houses, episodes, drawn):
    """The loss and every agent's steps, the forced ones first. `drawn[agent][time]` is what was sampled."""
    recipe, limit = settings.training, settings.model.max_steps
    loss, forced, sampled = 0, [], []
    if recipe.teacher_weight:
        forced, _ = walk(
            model, settings, houses, episodes, lambda a, t, advised, _: advised, [limit] * len(episodes)
        )
        loss += recipe.teacher_weight * imitation_loss(forced, limit)
    if recipe.student_weight or recipe.a2c_weight:
        allowed = [
            limit + 1 if recipe.a2c_weight else min(limit, len(episode.path) + recipe.student_slack)
            for episode in episodes
        ]
        sampled, _ = walk(model, settings, houses, episodes, lambda a, time, *_: drawn[a][time], allowed)
        loss += recipe.student_weight * imitation_loss(sampled, limit)
    if recipe.a2c_weight:
        loss += recipe.a2c_weight * a2c_loss(model.critic, sampled, limit, recipe)
    return loss, forced + sampled


def imitation_loss(walks, limit):
    return -sum(step.policy.logits[step.advised] for steps in walks for step in steps[:limit]) / len(walks)


def a2c_loss(critic, walks, limit, recipe):
    """A walk that is cut off at the limit is worth what the critic says one step later."""
    terms = []
    for steps in walks:
        rest = critic(steps[limit].lstm_output).item() if len(steps) > limit else 0
        for step in reversed(steps[:limit]):
            rest = step.reward + recipe.discount * rest
            advantage = rest - critic(step.lstm_output)[0]
            actor = -step.policy.logits[step.taken] * advantage.item()
            terms.append(actor + advantage**2 / 2 - recipe.entropy_weight * step.policy.entropy())
    return sum(terms) / len(terms)


def padded(sequences):
    """The batch, and which of its places are real."""
    real = [torch.ones(len(sequence), dtype=torch.bool) for sequence in sequences]
    return pad_sequence(sequences, batch_first=True), pad_sequence(real, batch_first=True)
