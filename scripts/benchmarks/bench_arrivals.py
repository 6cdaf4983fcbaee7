"""Whether a small continuous fleet ends worse than it began, in many orders of arrival.

    python -m scripts.benchmarks.bench_arrivals SITE [--orders N] [--demonstrations N] [--set KEY=VALUE]

SITE is a site's folder with train.jsonl, and with goal.jsonl, route.jsonl and fetch.jsonl to score on. Three
robots work in it. In order 0, b is alone in round 1. In the others, one robot begins and the rest arrive in
random rounds, mostly early ones. The fleet never rests, as if edits that add nothing kept it awake.

The global model is scored as in a site that has no demonstrations. It has ended worse if it plans fewer of
the site's instructions rightly, or has a higher loss, or if a robot would refuse it for what it has forgotten
of the made-up instructions.
"""

import argparse
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

import torch

from edge_client.agents import agent_for, choose_settings
from edge_client.agents.planner.base import base_weights
from edge_client.agents.planner.model import Network, torch_model
from edge_client.agents.planner.planning import Planner
from edge_client.agents.planner.runtime import base_reader
from edge_client.agents.planner.scoring import SiteIndex
from edge_client.export.bundling import make_bundle
from edge_client.export.judging import Successes, judge, on_made_up
from edge_client.learning.allocator import keep_freed_memory
from edge_client.learning.tensors import as_tensors
from edge_client.training_data import TrainingData
from scripts.benchmarks.bench_sites import FLAT_FILES, as_case, read_lines
from scripts.benchmarks.bench_teaching import remembering_encoder
from scripts.benchmarks.local_fleet import LocalFleet
from shared.settings.choices import changed, choice_in_flag
from shared.settings.schema import Settings
from shared.weights import Weights
from sim_bridges.data.folder import DataFolder

ROBOTS, LATEST_ARRIVAL = "abc", 0.8  # as a share of the rounds


class Score(NamedTuple):
    right: int  # plans of the test instructions
    loss: float  # on all of the site's demonstrations, without dropout
    made_up: list[bool]

    def __str__(self) -> str:
        return f"{self.right} | {self.loss:.3f} | {sum(self.made_up)}"

    def is_worse_than(self, other: "Score") -> bool:
        verdict = judge(Successes([], other.made_up), Successes([], self.made_up), {}, is_held_out=False)
        return self.right < other.right or self.loss > other.loss or verdict.is_worse


class Site:
    def __init__(self, folder: Path, settings: Settings) -> None:
        data, agent = DataFolder(folder), agent_for(settings)
        self.episodes, self.houses = TrainingData(data, data.scans())(settings)
        self.cases = [as_case(each) for name in FLAT_FILES for each in read_lines(folder / f"{name}.jsonl")]
        (house,) = self.houses.values()
        self._index = SiteIndex(house.site.with_episodes([]), None, agent.settings, base_reader())
        self._index.encoder = remembering_encoder()
        self._settings, self._dataset = settings, agent.dataset(self.houses, self.episodes)

    def score(self, weights: Weights) -> Score:
        tensors, numbers = as_tensors(base_weights() | weights, "cpu"), self._index.graph.index
        planner = Planner(self._index, torch_model(Network(tensors), "cpu"))
        right = sum(
            case.is_met_by(planner.plan(case.instruction, numbers[case.start], case.heading))
            for case in self.cases
        )
        with torch.no_grad():
            loss = float(self._dataset.loss(tensors, self._dataset.examples, None))
        return Score(right, loss, on_made_up(make_bundle(self._settings, weights)))


def arrivals(order: int, rounds: int) -> dict[str, int]:
    """Returns the round in which each robot is first present."""
    if order == 0:
        return {"b": 1, "a": 2, "c": 2}
    random = Random(order)
    later = sorted(round((LATEST_ARRIVAL * rounds) ** random.random()) for _ in ROBOTS[1:])
    return dict(zip(random.sample(ROBOTS, len(ROBOTS)), [1, *later], strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("site", type=Path)
    parser.add_argument("--orders", type=int, default=20)
    parser.add_argument("--first", type=int, default=0, help="The number of the first order.")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--demonstrations", type=int, help="Give each robot a random so many, and not all.")
    parser.add_argument("--share-words", action="store_true")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", type=choice_in_flag)
    given = parser.parse_args()
    keep_freed_memory()
    settings = changed(choose_settings(given.set, "planner"), {"federation.continuous": True})
    site, worse = Site(given.site, settings), 0
    began = site.score(LocalFleet(settings, {}).published())
    print(
        f"| Order | Arrivals | Right of {len(site.cases)} | Loss | Made-up | Turns' loss: first, top, last |"
    )
    print(f"{'|---' * 6}|\n| | The first model | {began} | |")
    for order in range(given.first, given.first + given.orders):
        first_rounds, random = arrivals(order, given.rounds), Random(order)
        count = given.demonstrations or len(site.episodes)
        shown = {name: random.sample(site.episodes, count) for name in ROBOTS}
        sources = {name: lambda _, own=own: (own, site.houses) for name, own in shown.items()}
        fleet, losses = LocalFleet(changed(settings, {"seed": order}), sources, given.share_words), []
        for number in range(1, given.rounds + 1):
            fleet.play_round([name for name, first in first_rounds.items() if first <= number])
            losses.append(fmean(fleet.losses.values()))
        ended = site.score(fleet.published())
        worse += ended.is_worse_than(began)
        order_of = ", ".join(f"{name} {first}" for name, first in first_rounds.items())
        curve = f"{losses[0]:.2f}, {max(losses):.2f}, {losses[-1]:.2f}"
        print(f"| {order} | {order_of} | {ended} | {curve} |", flush=True)
    print(f"{worse} of {given.orders} ended worse than they began.")


if __name__ == "__main__":
    main()
