"""Holds exported graphs to the torch model, at other lengths than they were traced with."""

import numpy as np
import torch

from edge_client.export.specimens import made_up_text, made_up_walk
from edge_client.model.agent import Agent
from edge_client.runtime.network import Network
from edge_client.senses import Percept, Text

_WALKS = ((1, (1, 4, 0)), (12, (2, 13, 6, 3)), (60, (5, 2, 7, 4)), (2048, (20, 1)))  # words, candidates


@torch.no_grad()
def largest_difference(agent: Agent, network: Network) -> float:
    """Between any action's probability in the two. NaN where either is not finite."""
    random = np.random.default_rng(1)
    differences = []
    for words, candidate_counts in _WALKS:
        text = made_up_text(agent.settings, words, random)
        instruction, state = agent.encode(Text(*map(torch.tensor, text)))
        memory = network.encode(text)
        for percept in made_up_walk(agent.settings, candidate_counts, random):
            decision = agent.step(instruction, state, Percept(*map(torch.tensor, percept)))
            logits, memory = network.step(memory, percept)
            state = decision.state
            differences.append(decision.logits[0].softmax(0) - torch.tensor(logits).softmax(0))
    return float(torch.cat(differences).abs().max())
