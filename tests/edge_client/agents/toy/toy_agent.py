"""A bag of words scores each action. A robot's own model also knows where it was sent before."""

from importlib import import_module
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct

from edge_client.agents.interface import Agent
from edge_client.runtime.answers import decide
from edge_client.runtime.sessions import OnnxGraph
from shared.navigation.words import tokenize
from shared.settings.schema import Settings


class ToyOptions(Struct, frozen=True):
    width: Annotated[int, Meta(ge=1, le=64)] = 4
    dropout: Annotated[float, Meta(ge=0, le=0.5)] = 0.1


class ToySettings(Settings, frozen=True, kw_only=True):
    options: ToyOptions = ToyOptions()


class Toy(Agent[ToySettings]):
    presets: ClassVar = {"toy": {"options.width": 8, "training.rate": 0.05, "training.epochs": 3}}
    layers, private_layers, graphs, settings_type = ("words", "actions"), ("site",), ("score",), ToySettings

    def initial_weights(self):
        random, shapes = np.random.default_rng(self.settings.seed), {"words.table": 1024, "actions.map": 5}
        width = self.settings.options.width
        return {name: random.random((rows, width), np.float32) for name, rows in shapes.items()}

    def dataset(self, houses, episodes):
        return import_module("toy_training").ToyDataset(self, houses, episodes)

    def navigator(self, houses, episodes, device, demonstrations=()):
        return lambda weights: import_module("toy_training").walk(weights, houses, episodes)

    def export(self, weights):
        return import_module("toy_training").export(weights)

    def runtime(self, graphs, files):
        graph = OnnxGraph(graphs["score"])
        return Runtime(lambda feed: graph.run(feed)[0], files["goals"])


class Runtime:
    def __init__(self, score, goals):
        self.score, self.goals = score, goals.decode().split()

    def start(self, instruction, heading):
        return Follower(self, instruction, heading)


class Follower:
    def __init__(self, runtime, instruction, heading):
        self.runtime, self.heading, self.moves = runtime, heading, -1
        self.tokens, self.headings = np.array(tokenize(instruction, 1024, 80)), {}

    def observe(self, viewpoint, candidates):
        self.heading, self.moves = self.headings.get(viewpoint, self.heading), self.moves + 1
        self.headings = {each.viewpoint: each.heading for each in candidates}
        turns = [
            (0, 0, 0, np.sin(h - self.heading), np.cos(h - self.heading)) for h in self.headings.values()
        ]
        stop = (1, self.moves / 4, viewpoint in self.runtime.goals, 0, 0)
        return {"tokens": self.tokens, "actions": np.array([stop, *turns], np.float32)}

    def step(self, viewpoint, candidates, views):
        logits = self.runtime.score(self.observe(viewpoint, candidates))
        return decide(logits.tolist(), list(self.headings), out_of_steps=self.moves >= 8)
