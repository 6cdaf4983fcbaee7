"""The place memory learns which words go with which viewpoints, and leaves the other layers alone."""

import math
import zlib

import numpy as np
import pytest
import torch

from edge_client.agents.envdrop.config import initial_weights
from edge_client.agents.envdrop.model import MEMORY_TABLE, Model
from edge_client.agents.envdrop.training import navigate
from edge_client.federation.upload import build_upload
from edge_client.learning.tensors import as_tensors
from edge_client.local_trainer import LocalTrainer
from edge_client.methods import METHODS
from edge_client.turn import PersonalState, Turn
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.words import split_words, tokenize
from shared.protocol.codec import decode
from shared.settings.choices import changed
from sim_bridges.graph_sim import World
from sim_bridges.house import House
from tests.edge_client.agents.envdrop import plain_losses
from tests.edge_client.agents.envdrop.plain_envdrop import PlainEnvDrop
from tests.edge_client.agents.envdrop.test_fast_paths import (
    LIMIT,
    WIDTH,
    assert_same_gradients,
    fast_loss,
    small_settings,
    two_houses,
)
from tests.sites import site_of

SLOTS = 97
LANDMARKS = {"sofa", "stairs", "kitchen", "bed", "door", "lamp", "table"}
ROOMS = {"north": "piano", "east": "aquarium", "south": "पूजा", "west": "bathtub"}


def filled(settings):
    table = np.random.default_rng(3).normal(0, 0.03, SLOTS).astype(np.float32)
    return initial_weights(settings) | {MEMORY_TABLE: table}


def plain_recall(table, episode, graph, here):
    """Returns the memory's gain for STOP and for each candidate, computed one word at a time."""
    tokens = [tokenize(word, 1024, 1)[0] for word in split_words(episode.instruction) if word in LANDMARKS]
    gains = []
    for viewpoint in (here, *(candidate.viewpoint for candidate in graph.candidates(here))):
        slots = [(zlib.crc32(viewpoint.encode()) + 40_503 * token) % SLOTS for token in tokens]
        gains.append(20 * table[slots].sum() / math.sqrt(max(1, len(tokens))))
    return torch.stack(gains)


def after(graph, here, action):
    return graph.candidates(here)[action - 1].viewpoint if action else here


def test_its_gradient_is_that_of_correcting_a_plain_envdrop():
    settings, (houses, episodes) = small_settings(student_weight=0), two_houses()
    weights = filled(settings)
    table, loss = torch.tensor(weights[MEMORY_TABLE], requires_grad=True), 0
    _, walks = plain_losses.rollout_loss(PlainEnvDrop(settings, weights), settings, houses, episodes, [])
    for episode, steps in zip(episodes, walks, strict=True):
        graph, here = houses[episode.scan].graph, episode.path[0]
        for step in steps:
            logits = step.policy.logits.detach() + plain_recall(table, episode, graph, here)
            loss -= logits.log_softmax(0)[step.advised] / len(episodes)
            here = after(graph, here, step.taken)
    loss.backward()
    ours = fast_loss(settings, weights, houses, episodes)[1]
    assert_same_gradients({MEMORY_TABLE: ours[MEMORY_TABLE]}, {MEMORY_TABLE: table.grad})


def test_navigation_adds_what_it_recalls_to_a_plain_envdrops_logits():
    settings, (houses, episodes) = small_settings(), two_houses()
    weights, at = filled(settings), [episode.path[0] for episode in episodes]

    def best(agent, time, advised, logits):
        episode, graph = episodes[agent], houses[episodes[agent].scan].graph
        action = int(
            (logits + plain_recall(torch.tensor(weights[MEMORY_TABLE]), episode, graph, at[agent])).argmax()
        )
        at[agent] = after(graph, at[agent], action)
        return action

    plain = PlainEnvDrop(settings, weights)
    _, simulator = plain_losses.walk(plain, settings, houses, episodes, best, [LIMIT] * len(episodes))
    paths = navigate(Model(settings, as_tensors(weights)), World(houses), episodes)
    assert paths == [walker.visited for walker in simulator]
    assert paths != navigate(Model(settings, as_tensors(initial_weights(settings))), World(houses), episodes)


def dark_house(rooms):
    """A hall with these rooms around it, in which nothing can be seen."""
    angles = np.linspace(0, math.tau, len(rooms), endpoint=False)
    positions = np.array([(0, 0, 0), *((4 * math.sin(a), 4 * math.cos(a), 0) for a in angles)])
    graph = Graph("home", ["hall", *rooms], positions, [(0, n + 1) for n in range(len(rooms))])
    return {"home": House(site_of(graph), [np.zeros((36, WIDTH), np.float32)] * len(positions))}


def errands(sentence):
    return [
        Episode(room, room, "home", sentence.format(sight), ("hall", room), 0.0)
        for room, sight in ROOMS.items()
    ]


def robot_turn(settings, number, private):
    learner = LocalTrainer(lambda _: (errands("go to the {}"), dark_house(ROOMS)))
    return learner.take_turn(Turn(settings, "robot", number, initial_weights(settings)), private).private


def test_it_finds_rooms_by_their_words_in_a_new_sentence_and_a_redrawn_map():
    settings = small_settings(epochs=40)
    learnt = robot_turn(settings, 1, PersonalState()).weights
    alone = Model(settings, as_tensors(initial_weights(settings) | {MEMORY_TABLE: learnt[MEMORY_TABLE]}))
    redrawn = World(dark_house(["annex", *reversed(ROOMS)]))
    walks = navigate(alone, redrawn, errands("turn around and wait beside a {}"))
    assert walks == [["hall", room] for room in ROOMS]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_carries_it_on_whole_and_none_uploads_it(method):
    settings = changed(
        small_settings(), {"method": method, "personal.warmup_share": 0, "personal.plain_share": 0}
    )
    first = robot_turn(settings, 1, PersonalState())
    second = robot_turn(changed(settings, {"training.rate": 0}), 2, first)
    assert first.weights[MEMORY_TABLE].any()
    assert np.array_equal(second.weights[MEMORY_TABLE], first.weights[MEMORY_TABLE])
    assert MEMORY_TABLE not in decode(build_upload(second, initial_weights(settings), {}, (), 32).payload)


def test_a_coordinator_cannot_ask_for_it_by_putting_one_in_the_global_model():
    settings = small_settings()
    learner = LocalTrainer(lambda _: (errands("go to the {}"), dark_house(ROOMS)))
    with pytest.raises(InputError, match="do not have the shapes"):
        learner.take_turn(Turn(settings, "robot", 1, filled(settings)), PersonalState())


def test_the_other_layers_learn_exactly_as_if_it_were_not_there():
    settings = small_settings(a2c_weight=1, dropout=0.2, max_gradient_norm=0.1, epochs=3)

    def two_turns(slots):
        sized = changed(settings, {"personal.place_memory": slots})
        return robot_turn(sized, 50, robot_turn(sized, 49, PersonalState())).weights

    remembering = two_turns(SLOTS)
    assert remembering.pop(MEMORY_TABLE).shape == (SLOTS,)
    torch.testing.assert_close(remembering, two_turns(0), rtol=0, atol=0)
