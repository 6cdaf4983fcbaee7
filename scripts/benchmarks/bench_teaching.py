"""What a fleet teaches its sites about people's commands.

    python -m scripts.benchmarks.bench_teaching FILE... [--fleets NAMES] [--seeds N...] [--set KEY=VALUE]

Each file, in the format of bench_commands, gives three sites with 40 demonstrations each. A site has all the
places of its file. It is scored on sentences that no site was taught. In a contrary fleet, the third site of
each file has the opposite custom about coming back. --dev scores the quarter on which settings are chosen,
which no other run is taught or scored on.
"""

import argparse
import re
import sys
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
EAGER = {"warmup_share": 0.2, "plain_share": 0.0, "select_rate": 40.0, "budget": 4, "folds": 5}
FLEETS = {  # whether some sites are contrary, and the settings
    "alike": (False, {}),
    "contrary": (True, {}),
    "contrary-fedavg": (True, {"method": "fedavg"}),
    "contrary-eager": (True, {f"personal.{key}": value for key, value in EAGER.items()}),
}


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
            custom, name = contrary if is_contrary else dict, f"{kind} {number}"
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


def score(building: Building, weights, is_taught: bool, misses: bool = False) -> list[float]:
    """Returns the percentages of plans that are right, sure, and sure but wrong."""
    site = building.house.site.with_episodes(building.shown * is_taught)
    index = SiteIndex(site, None, agent_for(choose_settings([], "planner")).settings, base_reader())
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


def models(given, seed: int, kept):
    """Yields each row's name with a site, the weights that plan there, and whether the site is taught."""
    settings = changed(choose_settings(given.set, "planner"), {"seed": seed})
    alone = changed(choose_settings([], "planner", training_defaults(None)), {"seed": seed})
    met = set()
    for name in given.fleets.split(","):
        has_contrary, choices = FLEETS[name]
        sites = list(buildings(given.files, seed, has_contrary, given.dev))
        for site in (site for site in sites if site.name not in met and not given.no_baselines):
            if site in sites[::SITES]:
                yield "base, no demonstrations", site, {}, False
            yield "alone", site, fit_alone(site, alone, site.name, base_weights()).weights, True
            met.add(site.name)
        fleet = LocalFleet(changed(settings, choices), {site.name: site for site in sites})
        for _ in range(settings.federation.rounds):
            fleet.play_round()
        for site in sites[::SITES]:
            yield f"{name}, global, no demonstrations", site, fleet.published(), False
        for site in sites:
            own = fleet.last_turn(site.name)
            kept[name, site.kind].update(own.personal)
            yield f"{name}, own", site, own.weights, True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--fleets", default=",".join(FLEETS))
    parser.add_argument("--no-baselines", action="store_true")
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--misses", action="store_true", help="List those of the sites' own models.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", type=choice_in_flag)
    given = parser.parse_args()
    keep_freed_memory()
    rows, kept = defaultdict(lambda: defaultdict(list)), defaultdict(Counter)
    for seed in given.seeds:
        for row, site, weights, is_taught in models(given, seed, kept):
            scores = score(site, weights, is_taught, given.misses and row.endswith("own"))
            rows[row][site.kind, site.name].append(scores)
            print(f"seed {seed}; {row}; {site.name};", *np.round(scores, 2), file=sys.stderr, flush=True)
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
    for (fleet, kind), layers in kept.items():
        print(f"Kept in last turns of {fleet}, by {kind}: {dict(layers)}")


if __name__ == "__main__":
    main()
