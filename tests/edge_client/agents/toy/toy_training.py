"""The toy agent's side that needs torch."""

from types import SimpleNamespace

import numpy as np
import torch
from toy_agent import Runtime

from edge_client.agents.dataset import Dataset
from edge_client.agents.interface import Exported
from edge_client.export.tracing import trace
from edge_client.learning.dropout import dropout
from edge_client.learning.tensors import as_tensors
from edge_client.runtime.sessions import OnnxGraph


def score(weights, tokens, actions, drop=lambda words: words):
    return (actions @ weights["actions.map"]) @ drop(weights["words.table"][tokens]).mean(0)


def goals_in(weights):
    return weights["site.goals"].tobytes() if "site.goals" in weights else b""


class ToyDataset(Dataset):
    def __init__(self, agent, houses, episodes):
        self.rate, self.goals = (
            agent.settings.options.dropout,
            " ".join(e.path[-1] for e in episodes).encode(),
        )
        super().__init__(agent.settings, houses, [self.prepare(houses[e.scan].graph, e) for e in episodes])

    def prepare(self, graph, episode):
        follower, steps = Runtime(None, self.goals).start(episode.instruction, episode.heading), []
        for here, there in zip(episode.path, [*episode.path[1:], None], strict=True):
            feed = as_tensors(follower.observe(here, graph.candidates(here)))
            steps.append((feed, [None, *follower.headings].index(there)))
        return SimpleNamespace(episode=episode, steps=steps)

    def loss(self, weights, batch, random):
        noise = {"drop": lambda words: dropout(words, self.rate, random)} if random else {}
        steps = [step for example in batch for step in example.steps]
        return -sum(score(weights, **feed, **noise).log_softmax(0)[right] for feed, right in steps) / len(
            steps
        )

    def private_weights(self, stored):
        return {
            "site.goals": np.frombuffer(self.goals, np.uint8),
            "site.size": np.float16([len(self.examples)]),
        }


def walk(weights, houses, episodes):
    tensors, paths = as_tensors(weights), [[episode.path[0]] for episode in episodes]
    runtime = Runtime(lambda feed: score(tensors, **as_tensors(feed)), goals_in(weights))
    for episode, path in zip(episodes, paths, strict=True):
        follower, graph = runtime.start(episode.instruction, episode.heading), houses[episode.scan].graph
        while onward := follower.step(path[-1], graph.candidates(path[-1]), None).viewpoint:
            path.append(onward)
    return paths


def export(weights):
    def difference(graphs):
        feed = {"tokens": np.arange(9), "actions": np.eye(5, dtype=np.float32)}
        exported = torch.tensor(OnnxGraph(graphs["score"]).run(feed)[0])
        return float((exported.softmax(0) - score(tensors, **as_tensors(feed)).softmax(0)).abs().max())

    tensors, example = as_tensors(weights), {"tokens": torch.arange(3), "actions": torch.ones(2, 5)}
    free = {"tokens": {0: "words"}, "actions": {0: "actions"}, "logits": {0: "actions"}}
    graph = trace(lambda *inputs: score(tensors, *inputs), example, ["logits"], free)
    return Exported({"score": graph}, difference, {"goals": goals_in(weights)})
