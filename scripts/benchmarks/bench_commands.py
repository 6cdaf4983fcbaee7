"""How the planner reads other people's commands, by default on a first day.

    python -m scripts.benchmarks.bench_commands FILE... [--site DIR] [--bundle DIR] [--misses]

A record has `instruction`, `stops` and `avoid`. With `places`, those are indices into it, -1 is the start,
and the places are laid out as rooms off a corridor. With `--site`, they are that site's waypoints, and the
record has a `start`. No stops means no movement.
"""

import argparse
import gzip
import json
from collections import Counter
from pathlib import Path

from edge_client.agents import agent_for
from edge_client.runtime.bundle import read_bundle
from edgenavi.runs import base_bundle
from shared.site.model import Site, Waypoint, both_ways
from shared.site.store import SiteStore

START = "hall 0"


def read_records(file: Path) -> list[dict]:
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def corridor(places: list[list[str]]) -> Site:
    halls = [Waypoint(f"hall {n}", (4.0 * n, 0.0)) for n in range((len(places) + 1) // 2 + 1)]
    rooms = [
        Waypoint(str(n), (4.0 * (n // 2 + 1), 4.0 - 8 * (n % 2)), names=tuple(names))
        for n, names in enumerate(places)
    ]
    links = [(f"hall {n - 1}", f"hall {n}") for n in range(1, len(halls))]
    return Site.of(
        "corridor",
        halls + rooms,
        both_ways(links + [(str(n), f"hall {n // 2 + 1}") for n in range(len(places))]),
    )


def waypoints(record: dict, key: str) -> list[str]:
    return [START if each == -1 else str(each) for each in record.get(key, [])]


def is_right(record: dict, plan) -> bool:
    wanted, stops = waypoints(record, "stops"), list(plan.stops)
    if record.get("return_optional"):
        wanted, stops = ([stop for stop in each if stop != START] for each in (wanted, stops))
    if not record.get("ordered", True):
        wanted, stops = sorted(set(wanted)), sorted(set(stops))
    return stops == wanted and not set(waypoints(record, "avoid")) & set(plan.route[1:])


def score(runtime, records: list[dict], site: Site | None, show_misses: bool) -> list[float]:
    tally, planners = Counter(), {}
    for record in records:
        if (key := json.dumps(record.get("places"))) not in planners:
            planners[key] = runtime.planner(site or corridor(record["places"]), None)
        planner = planners[key]
        plan = planner.plan(record["instruction"], planner.graph.index[record.get("start", START)], 0.0)
        right = is_right(record, plan)
        tally.update(right=right, sure=plan.sure, wrong=plan.sure and not right)
        if show_misses and not right:
            said = [planner.graph.names[planner.graph.index[stop]][:1] for stop in plan.stops]
            meant = [
                planner.graph.names[planner.graph.index[stop]][:1] for stop in waypoints(record, "stops")
            ]
            print(f"  {plan.confidence:.2f} {record['instruction']} {meant} -> {said} {plan.reason}")
    return [100 * tally[key] / len(records) for key in ("right", "sure", "wrong")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--site", type=Path, help="A data folder with one site.")
    parser.add_argument("--bundle", type=Path, help="Use this in place of the base model.")
    parser.add_argument("--misses", action="store_true", help="List them.")
    options = parser.parse_args()
    bundle = read_bundle(options.bundle) if options.bundle else base_bundle()
    runtime = agent_for(bundle.settings).runtime(bundle.graphs, bundle.files)
    site = (
        store.read_captioned(store.choose()) if (store := options.site and SiteStore(options.site)) else None
    )
    rows = {file.name: score(runtime, read_records(file), site, options.misses) for file in options.files}
    rows["mean"] = [sum(column) / len(column) for column in zip(*rows.values(), strict=True)]
    print("| Set | Right | Sure | Sure but wrong |\n|---|---|---|---|")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(f'{share:.1f}' for share in row)} |")


if __name__ == "__main__":
    main()
