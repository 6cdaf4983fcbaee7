"""R2R's directions in houses whose rooms have names.

    python -m scripts.benchmarks.bench_names write --data r2r --names room-names.json --out named
    edgenavi simulate --data named --preset planner --out run && edgenavi export run --out bundle
    python -m scripts.benchmarks.bench_names score --data named --bundle bundle

The names' file holds `{scan: {viewpoint: name}}`. `score` plans a split with every name, with one waypoint of
each house named "charger", and with no name.
"""

import argparse
import json
import shutil
from collections import Counter
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from edge_client.agents import agent_for
from edge_client.runtime.bundle import read_bundle
from sim_bridges.data.folder import DataFolder

SPLITS = ("train", "val_seen", "val_unseen")
NAMINGS = {
    "every room": lambda number, waypoint: waypoint.names,
    "one waypoint": lambda number, waypoint: ("charger",) * (number == 0),
    "none": lambda number, waypoint: (),
}


def write(data: DataFolder, names: dict, out: Path) -> None:
    (out / "waypoints").mkdir(parents=True)
    for scan in sorted({episode.scan for split in SPLITS for episode in data.episodes(split)}):
        site, named = data.captioned(scan), names.get(scan, {})
        records = (
            {
                "id": id_,
                "position": each.position,
                "captions": each.captions,
                "names": [named[id_]] if id_ in named else [],
            }
            | {
                "links": [
                    site.graph.viewpoints[other] for other in site.graph.neighbours[site.graph.index[id_]]
                ]
            }
            for id_, each in site.waypoints.items()
        )
        (out / "waypoints" / f"{scan}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    for split in SPLITS:
        shutil.copy(data.annotation_file(split), out)


def score(data: DataFolder, bundle_folder: Path, split: str) -> None:
    bundle = read_bundle(bundle_folder)
    runtime = agent_for(bundle.settings).runtime(bundle.graphs, bundle.files)
    episodes = sorted(data.episodes(split), key=lambda each: each.scan)
    print("| Names | SR | Sure | Right of the sure |\n|---|---|---|---|")
    for naming, names_of in NAMINGS.items():
        tally = Counter()
        for scan, own in groupby(episodes, lambda each: each.scan):
            site = data.captioned(scan)
            renamed = (
                replace(each, names=names_of(n, each)) for n, each in enumerate(site.waypoints.values())
            )
            planner = runtime.planner(site.with_waypoints(*renamed), None)
            for episode in own:
                plan = planner.plan(episode.instruction, site.graph.index[episode.path[0]], episode.heading)
                is_right = (
                    site.graph.distance(plan.route[-1], episode.path[-1]) < bundle.settings.success_radius
                )
                tally.update(right=is_right, sure=plan.sure, both=is_right and plan.sure)
        shares = (
            tally["right"] / len(episodes),
            tally["sure"] / len(episodes),
            tally["both"] / max(tally["sure"], 1),
        )
        print(f"| {naming} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=("write", "score"))
    parser.add_argument("--data", type=DataFolder, required=True)
    for flag in ("--names", "--out", "--bundle"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--split", default="val_unseen")
    options = parser.parse_args()
    if options.task == "write":
        write(options.data, json.loads(options.names.read_text()), options.out)
    else:
        score(options.data, options.bundle, options.split)


if __name__ == "__main__":
    main()
