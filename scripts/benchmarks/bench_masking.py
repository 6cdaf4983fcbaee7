"""How well masks and noise hide the words of one home, in our own simulated fleet whose robots share theirs.

Run from the checkout: python -m scripts.benchmarks.bench_masking R2R

Twelve houses train the planner for ten rounds. Each round's deltas are then sent in every mode, so all modes
are judged on the same training. No house uses a candidate's row otherwise, which is the observer's best case.
A figure is the area under the ROC curve: 0.5 is chance, and 1 finds every word.
"""

import argparse
import itertools
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np

from edge_client.agents import agent_for, choose_settings
from scripts.benchmarks.private_fleet import PrivateFleet
from shared.navigation.episode import Episode
from shared.navigation.words import tokenize
from shared.protocol.codec import decode, encode
from shared.settings.choices import changed, choice_in_flag
from shared.weights import WORD_LAYER, Weights, layer_of
from sim_bridges.data.folder import DataFolder

HOUSES, WORDS, USES, DRAWS = 12, 100, 3, 5


def unused_words(episodes: list[Episode], vocabulary: int, count: int) -> dict[str, int]:
    """Made-up words, each with a row of its own."""
    taken = {token for episode in episodes for token in tokenize(episode.instruction, vocabulary, 10_000)}
    words = map("".join, itertools.product("bdgkmpvz", "aeiou", repeat=3))
    by_row = {tokenize(word, vocabulary, 1)[0]: word for word in words}
    rows = Random(0).sample(sorted(by_row.keys() - taken), count)
    return {by_row[row]: row for row in rows}


def plant(episodes: list[Episode], words: list[str]) -> list[Episode]:
    random, texts = Random(0), [episode.instruction.split() for episode in episodes]
    for word in words:
        for text in random.sample(texts, USES):
            text.insert(random.randrange(len(text)), word)
    return [replace(each, instruction=" ".join(text)) for each, text in zip(episodes, texts, strict=True)]


def auc(scores: np.ndarray) -> float:
    planted, absent = scores[:WORDS, None], scores[None, WORDS:]
    return float(np.mean((planted > absent) + (planted == absent) / 2))


def judge(seen: np.ndarray, true: np.ndarray) -> list[float]:
    """Both are [rounds, candidates, width]. The last test knows how each word would have moved its row."""
    expected = np.concatenate([true[:, :WORDS]] * 2, 1)
    return [
        np.mean([auc(np.square(one).sum(1)) for one in seen]),
        auc(np.square(seen).sum((0, 2))),
        auc(np.square(seen.sum(0)).sum(1)),
        auc((seen * expected).sum((0, 2))),
    ]


def views(fleet: PrivateFleet, deltas: dict[str, Weights], home: str, table: str) -> dict[str, np.ndarray]:
    """The words' table in all that the coordinator holds. It knows its own noise, so that is left out."""
    settings, terms = fleet.settings, fleet.terms(fleet.settings)
    updates, guarded = fleet.sum_securely(deltas, settings, keyholders=1)
    _, unguarded = fleet.sum_securely(deltas, changed(settings, {"privacy.word_noise": 0}), keyholders=1)
    place = next(place for layer, place in terms.slices().items() if layer.name == WORD_LAYER)
    return {
        "plain upload": decode(encode(deltas[home], settings.federation.upload_bits))[table],
        "masked upload": np.frombuffer(updates[home], terms.dtype)[place].reshape(fleet.shapes[table]),
        "sum, no guard": unguarded[table],
        "sum": guarded[table],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", type=choice_in_flag)
    given = parser.parse_args()
    short = map(choice_in_flag, ["federation.rounds=10", "method=fedavg"])  # Every turn sends the table.
    settings, folder = choose_settings([*short, *given.set], "planner"), DataFolder(given.data)
    scans = sorted({episode.scan for episode in folder.episodes("train")})[:HOUSES]
    episodes, home = {scan: folder.episodes("train", [scan]) for scan in scans}, scans[0]
    vocabulary = agent_for(settings).settings.model.vocabulary
    words = unused_words(folder.episodes("train", scans), vocabulary, 2 * WORDS)
    episodes[home], rows = plant(episodes[home], list(words)[:WORDS]), list(words.values())

    fleet = PrivateFleet(folder, settings, episodes, shares_words=True)
    table = next(name for name in fleet.shapes if layer_of(name) == WORD_LAYER)
    rounds = [fleet.play_round(number) for number in range(1, settings.federation.rounds + 1)]
    true, figures = np.array([deltas[home][table][rows] for deltas in rounds]), {}
    for _ in range(DRAWS):  # of the masks and the noise
        held = [views(fleet, deltas, home, table) for deltas in rounds]
        for mode in held[0]:
            figures.setdefault(mode, []).append(judge(np.array([h[mode][rows] for h in held], float), true))
    print(f"{'':15}{'one round':>12}{'all, squared':>14}{'all, added':>12}{'delta known':>13}")
    for mode, draws in figures.items():
        print("{:15}{:12.2f}{:14.2f}{:12.2f}{:13.2f}".format(mode, *np.mean(draws, 0)))


if __name__ == "__main__":
    main()
