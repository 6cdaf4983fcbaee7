import math
import re
from collections import defaultdict
from itertools import pairwise
from random import Random

import numpy as np
import pytest

from shared.navigation.metrics import score_episode, summarize
from sim_bridges.data.folder import DataFolder
from sim_bridges.generated.folder import write_houses
from sim_bridges.generated.layout import CAMERA_HEIGHT, DOOR_WIDTH, LANDMARK_WIDTH, draw_plan

QUARTER_TURNS = {
    "straight|forward": 0,
    "right": 1,
    "around|back|behind": 2,
    "left": 3,
}
ROBOT_RADIUS = 0.2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("houses")
    write_houses(path, houses=6, unseen=2, paths=40, seed=1)
    return DataFolder(path)


def hops(folder):
    """Yields each sentence that leads through a door, with its turn and the caption in that direction."""
    captions = {scan: folder.read_captions(folder.caption_file(scan)) for scan in folder.scans()}
    for episode in folder.episodes("train"):
        graph = folder.graph(episode.scan)
        steps = [next(c for c in graph.candidates(a) if c.viewpoint == b) for a, b in pairwise(episode.path)]
        headings = [episode.heading, *(step.heading for step in steps)]
        *sentences, _, _ = episode.instruction.lower().split(".")
        assert len(sentences) == len(steps) // 2
        for at, sentence in zip(range(0, len(steps), 2), sentences, strict=False):
            caption = captions[episode.scan][episode.path[at]][round(headings[at + 1] / math.tau * 8) % 8]
            yield episode.scan, sentence, headings[at + 1] - headings[at], caption


def test_the_seed_decides_every_byte(tmp_path):
    def contents(name, seed):
        write_houses(tmp_path / name, houses=2, unseen=1, paths=5, seed=seed)
        return [file.read_bytes() for file in sorted((tmp_path / name).rglob("*.*"))]

    assert contents("a", 3) == contents("b", 3) != contents("c", 4)


def test_validation_shares_no_path_with_training_and_unseen_no_house(folder):
    train, seen, unseen = map(folder.episodes, ("train", "val_seen", "val_unseen"))
    assert (len(train), len(seen), len(unseen)) == (6 * 40 * 3, 6 * 10 * 3, 2 * 20 * 3)
    assert not {e.path for e in train} & {e.path for e in seen}
    assert {e.scan for e in train} == {e.scan for e in seen} == set(folder.scans()) - {e.scan for e in unseen}


def test_instructions_name_the_turns_taken_and_the_rooms_in_view(folder):
    meanings = defaultdict(lambda: defaultdict(set))
    for scan, sentence, turn, caption in hops(folder):
        turns = [
            quarters for words, quarters in QUARTER_TURNS.items() if re.search(rf"\b({words})\b", sentence)
        ]
        named = re.findall(r"the (\w+)", sentence)
        if code_word := re.search(r"\w+wise", sentence):
            meanings[code_word[0]][scan].add(round(turn / math.tau * 4) % 4)
        assert turns or named or code_word
        assert all(abs(math.remainder(turn - n * math.tau / 4, math.tau)) < math.radians(35) for n in turns)
        assert all(landmark in caption for landmark in named[1:])
        if named:
            meanings[named[0]][scan].add(re.search(r"a doorway to the (\w+)", caption)[1])
    assert all(len(meant) == 1 for by_house in meanings.values() for meant in by_house.values())
    # A word that means one thing here and another next door is what personal layers can learn.
    assert sum(len(set.union(*by_house.values())) > 1 for by_house in meanings.values()) >= 7


def test_houses_differ_in_size_and_detail(folder):
    scans = folder.scans()[:6]
    words = [np.mean([len(e.instruction.split()) for e in folder.episodes("train", [s])]) for s in scans]
    assert max(words) > 1.5 * min(words)
    assert len({len(folder.graph(scan).viewpoints) for scan in scans}) >= 4


def test_goals_are_far_and_a_random_walk_seldom_ends_at_one(folder):
    random, scores = Random(0), []
    for episode in folder.episodes("train"):
        graph, walk = folder.graph(episode.scan), [episode.path[0]]
        assert graph.distance(episode.path[0], episode.path[-1]) >= 6
        for _ in episode.path[1:]:
            walk.append(random.choice(graph.candidates(walk[-1])).viewpoint)
        scores.append(score_episode(graph, episode, walk))
    assert summarize(scores)["sr"] < 10


@pytest.mark.parametrize("seed", range(8))
def test_every_link_is_a_straight_walk_clear_of_walls_and_landmarks(seed):
    plan = draw_plan(seed, 0)
    graph = plan.graph()
    assert np.isfinite(graph.distances_from(0)).all() and set(graph.positions[:, 2]) == {CAMERA_HEIGHT}
    floor = graph.positions[:, :2]
    walks = [np.linspace(floor[a], floor[b], 40) for a, others in enumerate(graph.neighbours) for b in others]
    points = np.concatenate(walks)[:, None]

    def near(centres, reach):
        return (abs(points - np.array(centres)) < reach).all(axis=2).any(axis=1)

    half_sizes = np.array([np.subtract(room.high, room.low) / 2 for room in plan.rooms])
    in_a_room = near([room.centre for room in plan.rooms], half_sizes - ROBOT_RADIUS)
    assert (in_a_room | near([door.centre for door in plan.doors], DOOR_WIDTH / 2 - ROBOT_RADIUS)).all()
    landmarks = [mark.centre for room in plan.rooms for mark in room.landmarks]
    assert not near(landmarks, LANDMARK_WIDTH / 2 + ROBOT_RADIUS).any()
