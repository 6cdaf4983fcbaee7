"""How a planner does in a building on its first day: `edgenavi train` from nothing, then new sentences.

    python -m scripts.benchmarks.bench_sites [--flat DIR] [--keep DIR] [--misses]

The sites are the made-up ones in tests/. A plan is right if it halts at the very waypoints, in order, and
keeps off what it should avoid. An unclear sentence is answered rightly by a plan that is not sure.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from edgenavi import Policy
from tests.edge_client.agents.planner.sites import SITES
from tests.edge_client.agents.planner.sites.notation import Case

ROWS = {"names": {}, "demonstrations": {"names": False, "demonstrations": True}}
KINDS = ("goals", "routes", "errands", "avoiding", "unclear", "sure")
FLAT_FILES = {"goal": "goals", "route": "routes", "fetch": "errands"}

Tests = dict[str, dict[str, list[Case]]]  # by half and kind


def made_up_sites(row: str, folder: Path) -> Iterator[tuple[Path, Tests]]:
    for name, site in SITES.items():
        tests = {"development": site.tests(0), "held back": site.tests(1)}
        yield site.write(folder / name, **ROWS[row]), tests


def flat_site(row: str, flat: Path, folder: Path) -> tuple[Path, Tests]:
    (folder / "waypoints").mkdir(parents=True)
    for file in (flat / "waypoints").glob("*.jsonl"):
        kept = [each | ({} if row == "names" else {"names": []}) for each in read_lines(file)]
        (folder / "waypoints" / file.name).write_text("\n".join(map(json.dumps, kept)))
    if row == "demonstrations":
        (folder / "train.jsonl").write_bytes((flat / "train.jsonl").read_bytes())
    tests = {
        kind: list(map(as_case, read_lines(flat / f"{name}.jsonl"))) for name, kind in FLAT_FILES.items()
    }
    return folder, {"flat": tests}


def as_case(record: dict) -> Case:
    stops = [record["via"]] if "via" in record else []
    return Case(record["instruction"], record["path"][0], record["heading"], (*stops, record["path"][-1]))


def read_lines(file: Path) -> list[dict]:
    return [json.loads(line) for line in file.read_text("utf-8").splitlines()]


def train(data: Path, bundle: Path) -> None:
    before = os.times()
    command = [sys.executable, "-m", "edgenavi", "train", "--data", data, "--out", bundle]
    subprocess.run(command, check=True, capture_output=True)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"{bundle.name}: trained in {after.elapsed - before.elapsed:.0f} s, {cpu:.0f} CPU s", flush=True)


def score(policy: Policy, tests: dict[str, list[Case]], tally: Counter, show_misses: bool) -> None:
    for kind, cases in tests.items():
        for case in cases:
            plan = policy.plan(case.instruction, case.start, case.heading)
            is_right = case.is_met_by(plan)
            tally.update([(kind, is_right)] + [("sure", is_right)] * plan.sure)
            if show_misses and not (is_right and (plan.sure or not case.stops)):
                verdict = "unsure" if is_right else "WRONG"
                print(f"  {verdict}: {case.instruction} {case.stops} -> {plan.stops} {plan.reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--flat", type=Path, help="A site with goal.jsonl, route.jsonl and fetch.jsonl.")
    parser.add_argument("--keep", type=Path, help="Keep the bundles here, and use those that are there.")
    parser.add_argument("--misses", action="store_true", help="List them.")
    options = parser.parse_args()
    tallies: dict[tuple[str, str], Counter] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as scratch:
        for row in ROWS:
            folder = Path(scratch, row)
            flats = [flat_site(row, options.flat, folder / "flat")] if options.flat else []
            for data, halves in [*made_up_sites(row, folder), *flats]:
                bundle = (options.keep or folder) / f"{data.name}-{row}"
                if not bundle.exists():
                    train(data, bundle)
                policy = Policy(bundle, data)
                for half, tests in halves.items():
                    score(policy, tests, tallies[half, row], options.misses)
    print(f"| Sentences | Site has | {' | '.join(KINDS)} |\n|{'---|' * (len(KINDS) + 2)}")
    for (half, row), tally in sorted(tallies.items()):
        cells = [f"{tally[kind, True]}/{tally[kind, True] + tally[kind, False]}" for kind in KINDS]
        print(f"| {half} | {row} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
