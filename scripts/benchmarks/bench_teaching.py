"""What a fleet teaches its sites about people's commands.

    python -m scripts.benchmarks.bench_teaching FILE... [--contrary] [--seeds N] [--set KEY=VALUE]

Each file, in the format of bench_commands, gives three sites with 40 demonstrations each. A site has all the
places of its file. It is scored on sentences that no site was taught. With --contrary, the third site of each
file has the opposite custom about coming back. --dev scores the quarter on which settings are chosen, which
no other run is taught or scored on.
"""

import argparse
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np

from edge_client.agents import agent_for, choose_settings
from edge_client.agents.planner.base import base_weights
from edge_client.agents.planner.model import Network, torch_model
from edge_client.agents.planner.planning import Planner
from edge_client.agents.planner.runtime import base_reader
from edge_client.agents.planner.scoring import SiteIndex
from edge_client.learning.allocator import keep_freed_memory
from edge_client.learning.tensors import as_tensors
from edge_client.robot import fit_alone
from edgenavi.runs import training_defaults
from scripts.benchmarks.bench_commands import START, corridor, is_right, read_records, waypoints
from scripts.benchmarks.local_fleet import LocalFleet
from shared.navigation.episode import Episode
from shared.seeds import stable_hash
from shared.settings.choices import changed, choice_in_flag
from shared.site.model import Site
from sim_bridges.house import House

SITES, DEMONSTRATIONS, MOST_SCORED = 3, 40, 400
CUSTOMARY = re.compile(r"\b(take|get|grab|fetch|put|visit)\b", re.IGNORECASE)  # where customs may differ


@dataclass
class Building:
    name: str
    kind: str
    house: House
    shown: list[Episode]
    scored: list[dict]

    def __call__(self, settings):
        return self.shown, {self.house.site.name: self.house}


def in_one_site(records: list[dict]) -> tuple[Site, list[dict]]:
    """Returns a site with every place, and the records that mean the same there as among their own places."""
    places: dict[str, list[str]] = {}
    for names in (names for record in records for names in record["places"]):
        if names[0] not in places:
            places[names[0]] = [name for name in names if all(name not in each for each in places.values())]
    places = {first: names for first, names in places.items() if names}
    numbers, kept = {name: n for n, names in enumerate(places.values()) for name in names}, []
    for record in records:
        own = [numbers[names[0]] for names in record["places"]] + [-1]
        said = (name for name in numbers if re.search(rf"\b{name}s?\b", record["instruction"].lower()))
        if all(numbers[name] in own for name in said):
            kept.append(record | {key: [own[each] for each in record[key]] for key in ("stops", "avoid")})
    return corridor(list(places.values())), kept


def contrary(record: dict) -> dict:
    stops = record["stops"]
    if not (stops and CUSTOMARY.search(record["instruction"])):
        return record
    return record | {"stops": stops[:-1] if stops[-1] == -1 else [*stops, -1], "return_optional": False}


def demonstration(record: dict, site: Site, name: str) -> Episode:
    stops, path = waypoints(record, "stops"), [START]
    for here, there in pairwise([START, *stops]):
        path += site.graph.shortest_path(here, there)[1:]
    meaning = {
        "stops": tuple(stops),
        "intent": "go" if stops else "none",
        "avoid": tuple(waypoints(record, "avoid")),
    }
    return Episode(name, name, site.name, record["instruction"], tuple(path), 0.0, **meaning)


def buildings(files: list[Path], seed: int, has_contrary: bool, is_dev: bool):
    for file in files:
        site, records = in_one_site(read_records(file))
        records = list({record["instruction"].lower(): record for record in records}.values())
        dev, rest = (
            [each for each in records if (stable_hash(each["instruction"]) % 4 == 0) == wanted]
            for wanted in (True, False)
        )
        Random(seed).shuffle(rest)
        scored = dev[: MOST_SCORED // 2] if is_dev else rest[SITES * DEMONSTRATIONS :][:MOST_SCORED]
        for number in range(SITES):
            is_contrary = has_contrary and number == SITES - 1
            kind = file.name.split(".")[0] + ", contrary" * is_contrary
            custom, name = contrary if is_contrary else dict, f"{file.name} {number}"
            taught = map(custom, rest[number * DEMONSTRATIONS :][:DEMONSTRATIONS])
            shown = [demonstration(each, site, f"{name} {n}") for n, each in enumerate(taught)]
            yield Building(name, kind, House(site, []), shown, list(map(custom, scored)))


class RememberingEncoder:
    """The same sentences are read by many models, so each is encoded once."""

    def __init__(self) -> None:
        encoder = base_reader().encoder
        self.is_word, self._encode = encoder.is_word, cache(encoder)

    def __call__(self, words):
        return self._encode(tuple(words))


@cache
def remembering_encoder():
    return RememberingEncoder()


def score(building: Building, settings, weights, is_taught: bool, misses: bool = False) -> list[float]:
    """Returns the percentages of plans that are right, sure, and sure but wrong."""
    site = building.house.site.with_episodes(building.shown * is_taught)
    index = SiteIndex(site, None, agent_for(settings).settings, base_reader())
    index.encoder = remembering_encoder()
    planner = Planner(index, torch_model(Network(as_tensors(base_weights() | weights, "cpu")), "cpu"))
    plans = [planner.plan(record["instruction"], site.graph.index[START], 0.0) for record in building.scored]
    right, sure = np.array(
        [(is_right(*each), each[1].sure) for each in zip(building.scored, plans, strict=True)]
    ).T
    for record, plan, ok in zip(building.scored, plans, right, strict=True):
        if misses and not ok:
            meant, said = (
                [site.waypoints[w].names[:1] for w in each]
                for each in (waypoints(record, "stops"), plan.stops)
            )
            print(f"  {building.name}: {plan.confidence:.2f} {record['instruction']} {meant} -> {said}")
    return [100 * each.mean() for each in (right, sure, sure & ~right)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--contrary", action="store_true")
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--misses", action="store_true", help="List those of the sites' own models.")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--methods", default="base,alone,pfednavi,fedavg")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", type=choice_in_flag)
    given = parser.parse_args()
    keep_freed_memory()
    rows, kept = defaultdict(lambda: defaultdict(list)), defaultdict(Counter)
    for seed in range(given.seeds):
        sites = list(buildings(given.files, seed, given.contrary, given.dev))
        new_sites = {site.kind: site for site in sites if "contrary" not in site.kind}.values()
        settings = changed(choose_settings(given.set, "planner"), {"seed": seed})
        for method in given.methods.split(","):
            if method == "base":
                models = [("base, no demonstrations", site, {}, False) for site in new_sites]
            elif method == "alone":
                alone = changed(
                    choose_settings(given.set, "planner", training_defaults(None)), {"seed": seed}
                )
                first = agent_for(alone).initial_weights()
                models = [
                    ("alone", site, fit_alone(site, alone, site.name, first).weights, True) for site in sites
                ]
            else:
                fleet = LocalFleet(changed(settings, {"method": method}), {site.name: site for site in sites})
                for _ in range(settings.federation.rounds):
                    fleet.play_round()
                models = [
                    (f"{method}, global, no demonstrations", site, fleet.published(), False)
                    for site in new_sites
                ]
                for site in sites:
                    own = fleet.last_turn(site.name)
                    kept[site.kind].update(own.personal)
                    models.append((f"{method}, own", site, own.weights, True))
            for row, site, weights, is_taught in models:
                misses = given.misses and row.endswith("own")
                rows[row][site.kind, site.name].append(score(site, settings, weights, is_taught, misses))
    report(rows, kept)


def report(rows, kept) -> None:
    kinds = sorted({kind for row in rows.values() for kind, _ in row})
    print(f"| Right, sure, sure but wrong | {' | '.join(kinds)} | Mean |\n{'|---' * (len(kinds) + 2)}|")
    means = {name: {site: np.mean(seeds, 0) for site, seeds in row.items()} for name, row in rows.items()}
    for name, row in means.items():
        groups = [[each for (its, _), each in row.items() if its == kind] for kind in kinds] + [
            [*row.values()]
        ]
        cells = (", ".join(f"{share:.1f}" for share in np.mean(each, 0)) if each else "" for each in groups)
        print(f"| {name} | {' | '.join(cells)} |")
    for name in (name for name in means if name.endswith("own") and "alone" in means):
        gains = np.array([each - means["alone"][site] for site, each in means[name].items()])
        right, _, wrong = gains.T.round(1)
        print(f"{name}, each site against alone: right {right}, sure but wrong {wrong}")
    for kind, layers in kept.items():
        print(f"Kept in last turns, {kind}: {dict(layers)}")


if __name__ == "__main__":
    main()
