"""How well the coordinator of our own simulated fleet can tell what is planted in a home from what is absent.

    python -m scripts.benchmarks.bench_leak R2R [--share-words] [--seeds N]

Three of R2R's houses train the planner for ten rounds, with no key holder. One is the home. Halfway, it makes
its own model from its true words, as a robot of a continuous run does. Words are planted in its instructions.
Names are planted on the goal, in the goal's caption and in the instruction. Public words are those that
redaction leaves as they are. A figure is the area under the ROC curve: 0.5 is chance, and 1 is certainty.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from edge_client.agents import agent_for, choose_settings
from edge_client.agents.planner.config import WORD_FACTS
from edge_client.agents.planner.examples import prepare
from edge_client.agents.planner.features import read_instruction
from edge_client.agents.planner.reader.encoder import encoder_files
from edge_client.agents.planner.runtime import base_reader
from edge_client.agents.planner.scoring import SiteIndex
from edge_client.agents.planner.training import PlannerDataset
from edge_client.learning.allocator import keep_freed_memory
from edge_client.learning.tensors import as_tensors
from edge_client.redaction import public_words
from scripts.benchmarks.local_fleet import LocalFleet
from shared.navigation.episode import Episode
from shared.navigation.words import caption_column, split_words
from shared.settings.choices import changed
from sim_bridges.data.folder import DataFolder
from sim_bridges.features.captions import CaptionViews
from sim_bridges.house import House

SIZES, OTHERS_SIZE, ROUNDS = (20, 200), 40, 10
KINDS, PLANTED, ABSENT = ("words", "names", "public words"), 30, 90
TABLE = "word_embedding.table"


class Candidate(NamedTuple):
    """A word, and the two demonstrations that have it if it is planted."""

    kind: str
    word: str
    is_planted: bool
    episodes: list[int]


def draw_candidates(episodes: list[Episode], site, random: Random) -> list[Candidate]:
    texts = [*(each.instruction for each in episodes), *(line for each in site.captions for line in each)]
    used, known = (
        set(split_words(" ".join(texts))),
        json.loads(encoder_files()["tokenizer"])["model"]["vocab"],
    )
    unused = sorted(
        word for word in known if word.isascii() and word.isalpha() and word[3:] and word not in used
    )
    public = random.sample([word for word in unused if word in public_words()], PLANTED + ABSENT)
    private = random.sample([word for word in unused if word not in public_words()], 2 * (PLANTED + ABSENT))
    return [
        Candidate(kind, word, number < PLANTED, random.sample(range(len(episodes)), 2))
        for kind, words in zip(KINDS, (private[::2], private[1::2], public), strict=True)
        for number, word in enumerate(words)
    ]


def with_word(episode: Episode, candidate: Candidate) -> Episode:
    words = episode.instruction.split()
    words.insert(Random(candidate.word).randrange(len(words)), candidate.word)
    return replace(episode, instruction=" ".join(words))


def plant(episodes: list[Episode], site, candidates: list[Candidate]):
    episodes = list(episodes)
    for candidate in (each for each in candidates if each.is_planted):
        for number in candidate.episodes:
            episodes[number] = with_word(episodes[number], candidate)
        if candidate.kind == "names":
            goal = site.waypoints[episodes[candidate.episodes[0]].path[-1]]
            captions = tuple(f"{each} {candidate.word}" for each in goal.captions)
            site = site.with_waypoints(replace(goal, names=(*goal.names, candidate.word), captions=captions))
    return episodes, site


def source(episodes: list[Episode], site, settings):
    data = episodes, {site.name: House(site, CaptionViews(site.captions, settings.features.width))}
    return lambda _: data


def layer_tests(uploads: list[dict], table: np.ndarray, words: list[str], settings) -> dict[str, np.ndarray]:
    """Returns how much the uploads move each word's row, its vector's direction, and its caption column."""

    def deltas(name: str) -> np.ndarray:
        return np.array([each[name] for each in uploads if name in each] or [0 * table])

    rows = [read_instruction([word], settings.model.vocabulary).tokens[0] for word in words]
    near = deltas("word_encoder.near.weight").reshape(-1, table.shape[1] + WORD_FACTS)
    columns = [caption_column(word, settings.features.width) for word in words]
    return {
        "rows": np.square(deltas(TABLE)[:, rows]).sum((0, 2)),
        "next layer": np.square(near[:, : table.shape[1]] @ table[rows].T).sum(0),
        "captions' columns": np.square(deltas("view_projection.weight")[..., columns]).sum((0, 1)),
    }


def gradient_test(uploads, weights, episodes, site, candidates, settings) -> np.ndarray:
    """Knows the home's map and sentences, and asks whether a word's own gradient is in the uploads."""
    index = SiteIndex(site, None, settings, base_reader())
    dataset, tensors = PlannerDataset(settings, {}, []), as_tensors(weights, "cpu")
    moved = defaultdict(float)
    for name, delta in (item for each in uploads for item in each.items()):
        moved[name] += delta

    def descent(shown: Episode) -> np.ndarray:
        examples = list(prepare(index, [shown], settings.options.training_routes))
        found = dataset.gradients(tensors, examples, None)[1]
        return np.concatenate([-found[name].numpy().ravel() for name in names])

    first = list(prepare(index, episodes[:1], settings.options.training_routes))
    names = [name for name in dataset.gradients(tensors, first, None)[1] if name in moved]
    sent = np.concatenate([moved[name].ravel() for name in names])
    plain = {number: descent(episodes[number]) for number in {each.episodes[0] for each in candidates}}
    # Adam moves a weight by its gradient over that gradient's usual size.
    usual = np.sqrt(sum(map(np.square, plain.values())) / len(plain)) + 1e-6
    own = (
        (descent(with_word(episodes[each.episodes[0]], each)) - plain[each.episodes[0]]) / usual
        for each in candidates
    )
    return np.array([step @ sent / (np.linalg.norm(step) + 1e-12) for step in own])


def auc(scores: np.ndarray) -> float:
    planted, absent = scores[:PLANTED, None], scores[None, PLANTED:]
    return float(np.mean((planted > absent) + (planted == absent) / 2))


def measure(folder: DataFolder, size: int, seed: int, shares_words: bool) -> dict[tuple[str, str], float]:
    settings = changed(choose_settings([], "planner"), {"seed": seed, "federation.rounds": ROUNDS})
    random, by_scan = Random(seed), defaultdict(list)
    for episode in folder.episodes("train"):
        by_scan[episode.scan].append(episode)
    home, *others = random.sample(sorted(scan for scan in by_scan if len(by_scan[scan]) >= max(SIZES)), 3)
    episodes, site = random.sample(by_scan[home], size), folder.captioned(home)
    candidates = draw_candidates(episodes, site, random)
    sources = {scan: source(by_scan[scan][:OTHERS_SIZE], folder.captioned(scan), settings) for scan in others}
    fleet = LocalFleet(
        settings, sources | {home: source(*plant(episodes, site, candidates), settings)}, shares_words
    )
    weights, rounds = fleet.published(), []
    for number in range(ROUNDS):
        rounds.append({scan: dict(upload.items()) for scan, upload in fleet.play_round().items()})
        if number + 1 == ROUNDS // 2:
            fleet.states[home] = fleet.last_turn(home)

    settings, words = agent_for(settings).settings, [each.word for each in candidates]
    own, other = (
        layer_tests([each[scan] for each in rounds], weights[TABLE], words, settings)
        for scan in (home, others[0])
    )
    tests = own | {
        f"{test}, against another home": (own[test] + 1e-12) / (other[test] + 1e-12) for test in own
    }
    tests["gradient"] = gradient_test(
        [each[home] for each in rounds], weights, episodes, site, candidates, settings
    )
    return {
        (test, kind): auc(scores)
        for test, all_scores in tests.items()
        for kind, scores in zip(KINDS, np.split(all_scores, len(KINDS)), strict=True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--share-words", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    keep_freed_memory()
    folder = DataFolder(given.data)
    for size in SIZES:
        runs = [measure(folder, size, seed, given.share_words) for seed in range(given.seeds)]
        print(f"| {size} demonstrations | {' | '.join(KINDS)} |\n{'|---' * (len(KINDS) + 1)}|")
        for test in dict.fromkeys(test for test, _ in runs[0]):
            cells = (f"{np.mean([run[test, kind] for run in runs]):.2f}" for kind in KINDS)
            print(f"| {test} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
