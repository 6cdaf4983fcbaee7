"""What each release stored opens today, and the runs that it began go on.

The tests are in one file so that one worker takes them all, and unpacks each release once. `tests/samples`
holds more stored files, which the tests of each package open.
"""

import base64
import json
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import safetensors.numpy

from tests.brokers import free_port
from tests.release.commands import SCANS, SECOND, TINY, Fleet, Process, copy

pytest.importorskip("torch")
pytestmark = pytest.mark.timeout(900)

# One round of warm-up is followed by plain turns, and by turns that select and fuse. No round may close
# without both robots, so the final model does not depend on when each of them is upgraded.
EDGE = ["personal.place_memory=512", "federation.quorum=1"]
EDGE += ["personal.warmup_share=0.25", "personal.threshold=0", "personal.plain_share=0.3"]
EDGE = ["--rounds", 4, "--min-clients", 2, *TINY, *(f"--set={setting}" for setting in EDGE)]
PLANNER = ["--preset", "planner", "--rounds", 2, "--set=model.hidden=24"]
PLANNER += ["--set=options.own_instructions=20"]
EDITED_SITE = Path(__file__).parents[1] / "samples/site-v1"


class Stages(NamedTuple):
    """Two stages of a release's run, as folders that hold the run and its robots' states."""

    interrupted: Path
    done: Path
    sha256: str


def run_alone(release, folder, data, scans, settings, interrupted_round):
    interrupted, done = folder / "interrupted", folder / "done"
    release("coordinator", "init", done / "run", *settings)
    with Fleet(done, data) as fleet:
        fleet.interrupt(release, [fleet.join(release, scan) for scan in scans], interrupted_round)
        copy(done, interrupted)
        sha256 = fleet.finish(release, *[fleet.join(release, scan) for scan in scans], fleet.serve(release))
    return Stages(interrupted, done, sha256)


@pytest.fixture(scope="session")
def edge(release, houses, tmp_path_factory):
    return run_alone(release, tmp_path_factory.mktemp("edge"), houses, SCANS, EDGE, interrupted_round=3)


def states(folder):
    return [(folder / scan / "state.safetensors").read_bytes() for scan in SCANS]


def tensors(folder):
    stored = [safetensors.numpy.load(state) for state in states(folder)]
    assert all(any(name.startswith("fusion/") for name in each) for each in stored)
    return [{name: tensor.tobytes() for name, tensor in each.items() if tensor.size} for each in stored]


def test_an_interrupted_run_waits_for_every_upgrade_and_ends_at_the_releases_model(
    edge, release, today, houses, tmp_path
):
    with Fleet(copy(edge.interrupted, tmp_path), houses) as fleet:
        coordinator, robots = fleet.serve(release), [fleet.join(today, scan) for scan in SCANS]
        for robot in robots:
            robot.wait_for_log("upgrade the coordinator")
        coordinator.kill()
        assert states(tmp_path) == states(edge.interrupted)

        robots[0].kill()
        coordinator, released_robot = fleet.serve(today), fleet.join(release, SCANS[0])
        coordinator.wait_for_log("upgrade this robot")
        released_robot.wait_for_log("and this release speaks")
        released_robot.kill()
        assert states(tmp_path)[0] == states(edge.interrupted)[0]

        assert fleet.finish(today, fleet.join(today, SCANS[0]), robots[1], coordinator) == edge.sha256
    assert tensors(tmp_path) == tensors(edge.done)


def walks(version, bundle, houses, *flags):
    out = bundle.with_suffix(".json")
    version("run", bundle, "--data", houses, "--split", "train", "--scan", SCANS[0], "--out", out, *flags)
    found = [(record["instr_id"], record["trajectory"]) for record in json.loads(out.read_text())]
    assert any(len(trajectory) > 1 for _, trajectory in found)
    return found


def test_a_bundle_and_a_state_walk_as_before(edge, release, today, houses, tmp_path):
    release("export", edge.done / SCANS[0], "--out", tmp_path / "old")
    today("export", edge.done / SCANS[0], "--out", tmp_path / "new")
    expected = walks(release, tmp_path / "old", houses)
    assert walks(today, tmp_path / "old", houses) == expected
    assert walks(today, tmp_path / "new", houses) == expected


def test_a_feature_file_walks_as_before(release, today, houses, tmp_path):
    random, table = np.random.default_rng(0), tmp_path / "views.tsv"
    viewpoints = json.loads((houses / f"connectivity/{SCANS[0]}_connectivity.json").read_text())
    with table.open("w") as file:
        for viewpoint in viewpoints:
            views = base64.b64encode(random.random((36, 8), np.float32)).decode()
            print(SCANS[0], viewpoint["image_id"], 640, 480, 60, views, sep="\t", file=file)
    release("coordinator", "init", tmp_path / "run", "--features", table, "--set=model.hidden=16")
    release("export", tmp_path / "run", "--out", tmp_path / "bundle")
    (features,) = tmp_path.glob("views.tsv.*")
    expected = walks(release, tmp_path / "bundle", houses, "--features", features)
    assert walks(today, tmp_path / "bundle", houses, "--features", features) == expected


def test_accounts_still_let_a_robot_into_the_embedded_broker(release, today, houses, tmp_path):
    run, address = tmp_path / "run", f"127.0.0.1:{free_port()}"
    release("coordinator", "init", run, "--rounds", 1, *TINY)
    release("coordinator", "enroll", run, "hall")
    flags = ["--data", houses, "--scan", SCANS[0], "--state", tmp_path / "state", "--json"]
    flags += ["--broker", f"mqtt://{address}", "--credentials", run / "access/robots/hall.toml"]
    with ExitStack() as stack:
        coordinator = Process(today, ["coordinator", "serve", run, "--listen", address])
        stack.callback(coordinator.kill)
        assert json.loads(today("join", *flags)) == {"name": "hall", "done": True, "turns": 2}
        coordinator.wait()


def test_a_comparison_and_its_simulation_go_on_with_the_same_commands(release, today, houses, tmp_path):
    flags = ["--data", houses, "--scans", SCANS[0], "--rounds", 1, *TINY]
    compare = ["compare", "--out", tmp_path, "--methods", "pfednavi", "--seeds", 1, *flags]
    release(*compare)
    simulation = tmp_path / "pfednavi/seed-0"
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    sha256 = json.loads((simulation / "summary.json").read_text())["model_sha256"]
    today("report", tmp_path, "--out", tmp_path / "report.html")
    assert "pfednavi" in (tmp_path / "report.html").read_text().lower()
    today(*compare)
    (before,), (after,) = rows, json.loads((tmp_path / "results.json").read_text())["rows"]
    assert after["val_seen"] == before["val_seen"]
    assert today.json("simulate", "--out", simulation, *flags)["model_sha256"] == sha256


def plans(version, bundle):
    asked = [("Go to the kitchen.", "1"), ("Go to the kitchen.", "5"), ("Go to the shed.", "1")]
    found = [version.json("plan", bundle, text, "--start", start) for text, start in asked]
    return [(plan["route"], plan["sure"]) for plan in found], [plan["confidence"] for plan in found]


def test_a_planners_interrupted_run_goes_on_and_its_state_plans_as_before(released, today, tmp_path):
    """The site was edited in the console: it has closed lanes, a detour and a demonstration set aside."""
    release, site = released(SECOND), copy(EDITED_SITE, tmp_path / "site")
    stages = run_alone(release, tmp_path, site, ["lab"], PLANNER, interrupted_round=2)
    with Fleet(stages.interrupted, site) as fleet:
        fleet.finish(today, fleet.join(today, "lab"), fleet.serve(today))
    shutil.rmtree(site)  # From here on, only the states and the bundles hold the site.

    release("export", stages.done / "lab", "--out", tmp_path / "released")
    today("export", stages.done / "lab", "--out", tmp_path / "exported-today")
    today("export", stages.interrupted / "lab", "--out", tmp_path / "finished-today")
    routes, confidences = plans(release, tmp_path / "released")
    assert routes[0] == (["1", "2", "5", "3"], True)
    for bundle in ("released", "exported-today", "finished-today"):
        assert plans(today, tmp_path / bundle) == (routes, pytest.approx(confidences, abs=0.01)), bundle


def test_an_interrupted_secure_run_goes_on_with_its_key_holder_and_privacy_files(
    released, today, houses, tmp_path
):
    release, holder, names = released(SECOND), tmp_path / "holder", ("a", "b", "c")
    release("keyholder", "init", holder)
    settings = ["--rounds", 3, "--min-clients", 3, "--keyholder", holder / "keyholder.json", *TINY]
    release("coordinator", "init", tmp_path / "run", *settings)
    with Fleet(tmp_path, houses) as fleet:

        def join(version, name, *flags):
            identity = "--name", name, "--state", tmp_path / name
            return fleet.start(version, "join", "--data", houses, "--scan", SCANS[0], *identity, *flags)

        for name in names:
            release("keyholder", "admit", holder, name)
        robots = [join(release, name, "--keyholder", holder / f"robots/{name}.json") for name in names]
        fleet.interrupt(release, [*robots, fleet.start(release, "keyholder", "serve", holder)], 2)
        before = release.json("coordinator", "status", fleet.run)["model_sha256"]
        fleet.start(today, "keyholder", "serve", holder)
        # The robots get no --keyholder now, so they can mask only with what their privacy files remember.
        assert fleet.finish(today, fleet.serve(today), *[join(today, name) for name in names]) != before
    for name in names:
        sent = map(json.loads, (tmp_path / name / "sent.jsonl").read_text().splitlines())
        offers = {(entry["round"], entry["masked"]) for entry in sent if entry["event"] == "offered"}
        assert offers == {(1, True), (2, True), (3, True)}
